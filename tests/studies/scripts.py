"""What a forked process needs in order to run a script. It must not import the tests' settings."""

import os
import runpy


def run_script(script, folder):
    os.chdir(folder)
    for descriptor, name in [(1, "output.txt"), (2, "errors.txt")]:
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT), descriptor)
    runpy.run_path(str(script), run_name="__main__")
