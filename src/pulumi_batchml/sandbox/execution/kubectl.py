"""`kubectl exec` for a pod, which cannot reach the API server. It runs there, with no package.

It hands its streams to the kubelet, which starts the command with them.
"""

import argparse
import json
import socket
import sys

ADDRESS = "\0kubelet"
"""Such an address belongs to one network, so it tells the kubelet which pod asks."""


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="kubectl", description="The sandbox's: exec only.")
    parser.add_argument("verb", choices=["exec"])
    parser.add_argument("pod")
    parser.add_argument("-c", "--container")
    parser.add_argument("-i", "--stdin", action="store_true")
    split = words.index("--") if "--" in words else len(words)
    request = vars(parser.parse_args(words[:split])) | {"command": words[split + 1 :]}
    if not request["command"]:
        parser.error("give a command after --")
    with socket.socket(socket.AF_UNIX) as kubelet:
        kubelet.connect(ADDRESS)
        socket.send_fds(kubelet, [b"\n"], [0, 1, 2])
        kubelet.sendall(json.dumps(request).encode() + b"\n")
        code, error = json.loads(kubelet.makefile().readline())
    if error:
        print(error, file=sys.stderr)
    return int(code)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
