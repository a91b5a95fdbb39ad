"""Text files as people save them."""


def decode_text(data: bytes) -> str:
    """A text file as editors save it: UTF-8, perhaps with a mark, or marked UTF-16."""
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return data.decode(encoding, errors="replace").replace("\r\n", "\n").replace("\r", "\n")
