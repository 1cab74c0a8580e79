import subprocess


def compile_library(path, source, *flags):
    path.parent.mkdir(exist_ok=True)
    subprocess.run(["gcc", "-xc", "-", "-shared", "-fPIC", "-o", path, *flags], input=source, text=True, check=True)
    return str(path)
