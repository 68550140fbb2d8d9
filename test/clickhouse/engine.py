"""Runs statements in a chDB package's engine, until standard input closes.

Arguments: the package's folder, and chDB's connection string. Each line of input is
a statement as a JSON string. Each answer is a line of JSON on descriptor 3, since
the engine prints to standard output.
"""

import base64
import importlib
import json
import os
import sys


def main(package: str, data: str) -> None:
    # The extension alone, without the package around it, needs no pandas or pyarrow.
    sys.path.insert(0, os.path.join(package, "chdb"))
    session = importlib.import_module("_chdb").connect(data)
    with os.fdopen(3, "w", buffering=1) as answers:
        for line in sys.stdin:
            try:
                native = session.query(json.loads(line), "Native").bytes()
                answer = {"Native": base64.b64encode(native).decode()}
            except RuntimeError as error:
                answer = {"Error": str(error)}
            print(json.dumps(answer), file=answers)
    os._exit(0)  # the data is thrown away, so the engine need not shut down


main(*sys.argv[1:])
