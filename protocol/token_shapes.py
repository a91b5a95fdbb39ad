"""What well-known keys and tokens look like, so that neither the daemon nor a client stores one."""

import re

TOKEN = re.compile(
    r"(?<![A-Za-z0-9])(?:"
    r"(?<!-)sk-(?=[\w-]{0,200}\d)(?=[\w-]{0,200}[A-Za-z0-9]{12})[\w-]{20,}"
    r"|sk-(?:ant|proj|or)-[\w-]{20,}"
    r"|[sr]k_(?:live|test)_[A-Za-z0-9]{16,}"
    r"|gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|axl_(?=[\w-]{0,42}[A-Z])[\w-]{43}(?![\w-])"
    r"|xox[abeprs]-[A-Za-z0-9-]{16,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35}|ya29\.[\w-]{30,}"
    r"|(?:hf|npm|gsk)_[A-Za-z0-9]{30,}|xai-[A-Za-z0-9]{40,}|pypi-AgE[\w-]{40,}"
    r"|(?<![\w-])eyJ[\w-]{10,2000}+\.eyJ[\w-]{10,}\.[\w-]{10,}"
    r")",
    re.ASCII,
)
