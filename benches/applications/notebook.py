"""A Jupyter client has a kernel run short cells, a talkative cell, and cells with large output."""

from typing import Any

from jupyter_client.manager import run_kernel  # type: ignore[import-not-found]

from .meter import measured

MIB = 1 << 20


def outputs(client: Any, code: str) -> list[str]:
    shown: list[str] = []

    def collect(message: dict[str, Any]) -> None:
        if "data" in message["content"]:
            shown.append(message["content"]["data"]["text/plain"])

    reply = client.execute_interactive(code, output_hook=collect, store_history=False)
    assert reply["content"]["status"] == "ok"
    return shown


def main() -> None:
    with run_kernel() as client:
        outputs(client, "def show(text): display({'text/plain': text}, raw=True)")
        with measured():
            for number in range(500):
                assert outputs(client, f"{number} + 1") == [str(number + 1)]
            lines = [str(number) for number in range(500)]
            for _ in range(4):
                assert outputs(client, "for n in range(500): show(str(n))") == lines
            for _ in range(50):
                assert outputs(client, f"show('x' * {MIB})") == ["x" * MIB]


if __name__ == "__main__":
    main()
