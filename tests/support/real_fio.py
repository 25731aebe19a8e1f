"""Runs the installed fio, and parts the forms that it prints together."""

import json
import subprocess

from bench.formats.documents import find_documents

FORMS = ("json", "text", "terse")
NULL = "--ioengine=null --size=1g"


def forms_of(output):
    found = find_documents(output)
    lines = found.notes.splitlines()
    return {
        "json": "\n".join(map(json.dumps, found.documents)),
        "text": "\n".join(line for line in lines if ";fio-" not in line),
        "terse": "\n".join(line for line in lines if ";fio-" in line),
    }


def run_fio(folder, arguments):
    """The output of one run, by form."""
    command = ["fio", "--eta=never", "--output-format=normal,terse,json", "--terse-version=5", *arguments.split()]
    return forms_of(subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True, timeout=60).stdout)
