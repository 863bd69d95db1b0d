"""Made-up secrets, joined at run time so that no scanner takes them for real, and texts made to be slow."""

import base64

BODY = "Zq8Xw3Kd7Lm2Np5Rt9Vb4Yc6Hf1Jg0Ss3Ae7Ui"
KEY = "sk-" + "ant-api03-" + BODY
PEM = "-----BEGIN RSA " + f"PRIVATE KEY-----\n{BODY}\n{BODY}==\n-----END RSA " + "PRIVATE KEY-----"
SHAPES = [
    *(("api-key", prefix + BODY) for prefix in ("sk-", "sk-proj-", "sk-ant-api03-", "gsk_", "hf_", "xai-", "glpat-")),
    ("aws", "AKIA" + BODY[:16].upper()),
    *(("github", prefix + BODY) for prefix in ("ghp_", "ghs_", "github_pat_")),
    ("slack", "xoxb-" + "1234567890-" + BODY),
    *(("google", prefix + BODY) for prefix in ("AIza", "ya29.", "GOCSPX-")),
    *(("stripe", prefix + BODY) for prefix in ("sk_live_", "rk_test_", "whsec_")),
    ("jwt", "eyJ" + f"hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{BODY}"),
    ("private-key", PEM),
]


def in_base64(text):
    return base64.b64encode(text.encode()).decode()


LOGIN = in_base64("ann:hunter2")


def _repeated(unit, before="", after=""):
    return lambda size: f"{before}{unit * (size // len(unit))}{after}"


_UNITS = [
    *("sk-", "eyJ", "eyJ-", "eyJaaaaaaaaaaaaaaaaaaaa ", "Bearer ", "Basic AAAAAAAA ", "://a:@/", "://a:", "://["),
    *("password", "password=", "password=None ", "password: the ", 'password:"', "password: [", "token=a ", "p.a.s.s"),
    *("--password ", "<password>", "cookie: '", "password: |\n ", "-----BEGIN " + "PRIVATE KEY-----", "[redacted:x]"),
    *("key", "key=", "key ", "'key', ", "password is ", "password value=", "password:\n ", "password = a.", "?sig="),
    *(":", ":a@tcp(", "password {", "?key=", " -u", "kind: Secret\n---", "kind: Secret\ndata:\n  a: b\n "),
    *("tvly-", "sk_", "SG.", "key-", " -p", "mysql -pa ", "$6$", "auth=(", "://aaaaaaaaaaaaaaaa", "password='''"),
    *("a_key=a-", "<password ", "LS0tLS1CRUdJTi", "IDENTIFIED BY '", "--token x ", ".com/api/webhooks/", "test_a-"),
]
HOSTILE = {
    **{repr(unit): _repeated(unit, after=f" @ {'x' * 20}") for unit in _UNITS},
    "spaces after a name": _repeated(" ", "password Bearer"),
    "backslashes in a value": _repeated("\\", 'password="'),
    "brackets in a value": _repeated(")", "password=a"),
    "blank lines in a key": _repeated("\n", "-----BEGIN " + "PRIVATE KEY-----"),
    "nested arrays": _repeated("[", after='"password"'),
    "many strings": _repeated('"a",', "[", '"password"]'),
    "many digits": _repeated("1", '{"token":', "}"),
    "many pairs": _repeated('["key","a"],', "[", '"password"]'),
    "many values": _repeated('"value":"a",', "{", '"password":1}'),
    "nested keys": _repeated("1,", '{"key":[' * 200, "1" + "]}" * 200),
    "nested schemas": _repeated("1,", '{"password":{"type":' * 200 + "[", "1]" + "}}" * 200),
}
