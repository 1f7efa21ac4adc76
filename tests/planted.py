"""Made-up secrets and the places where they turn up. Built at run time, so none is committed."""

import base64
import json
import random
import string
import textwrap

ALNUM = string.ascii_letters + string.digits
URL64 = ALNUM + "_-"
HEX = "0123456789abcdef"


def chars(rng, count, alphabet=ALNUM):
    return "".join(rng.choices(alphabet, k=count))


def vendor_keys(rng):
    def key(prefix, count, alphabet=ALNUM):
        return prefix + chars(rng, count, alphabet)

    claims = base64.urlsafe_b64encode(json.dumps({"sub": chars(rng, 12)}).encode()).decode()
    return [
        key("sk-ant-api03-", 95, URL64),
        key("sk-proj-", 156, URL64),
        key("sk-or-v1-", 64, HEX),
        key("sk-", 48),
        key("sk-", 32, HEX),
        key("AKIA", 16, string.ascii_uppercase + "234567"),
        key("AIza", 35, URL64),
        key("ya29.", 120, URL64),
        key("GOCSPX-", 28, URL64),
        key("ghp_", 36),
        key("github_pat_", 22) + key("_", 59),
        key("glpat-", 20, URL64),
        key("xoxb-", 12, string.digits) + key("-", 13, string.digits) + key("-", 24),
        key("sk_live_", 99),
        key("whsec_", 32),
        key("SG.", 22, URL64) + key(".", 43, URL64),
        key("hf_", 34, string.ascii_letters),
        key("npm_", 36),
        key("pypi-AgE", 150, URL64),
        key("gsk_", 52),
        key("xai-", 80),
        key("dapi", 32, HEX),
        key("dop_v1_", 64, HEX),
        key("cfut_", 48),
        key("hvs.", 95, URL64),
        key("", 10, string.digits) + key(":AA", 33, URL64),
        key("", 3) + key("8Q~", 34),
        claims.rstrip("=") + "." + claims.rstrip("=") + key(".", 43, URL64),
    ]


AROUND_KEYS = [
    "{}",
    "use {} here",
    "a\n{}\nb",
    "\t{}",
    "`{}`.",
    "鍵は{}です",
    "\x1b[32m{}\x1b[0m",
    "x?q=1%20{}",
]
AROUND_TOKENS = [
    "API_KEY={}",
    "export AWS_SECRET_ACCESS_KEY={}\nexport REGION=eu",
    "    12→MISTRAL_KEY='{}'",
    '+ SESSION_SECRET = "{}"',
    "client_secret: {}\n",
    '{{"accessToken": "{}"}}',
    "const apiKey: string = '{}';",
    'token := "{}"',
    "Client(api_key='{}', retries=3)",
    'os.environ["SERVICE_TOKEN"] = "{}"',
    "aws_secret_access_key = {}",
    "//registry.example.com/:_authToken={}",
    "https://example.com/v1?access_token={}&page=2",
    "https://example.com/v1?key={}",
    "Endpoint=x;AccountKey={};Suffix=y",
    "deploy --token {} --yes",
    "Authorization: Bearer {}",
    "curl -H 'authorization: Basic {}' example.com",
    'headers.set("Authorization", "token {}")',
    "X-API-Key: {}",
    "Cookie: theme=dark; sid={}",
    "Set-Cookie: sid={}; Path=/; HttpOnly",
    "my API key is {}, and staging fails",
    "<clientSecret>{}</clientSecret>",
    "- name: API_TOKEN\n  value: {}",
    "https://{}@example.com/repo.git",
    "echo {} | gh auth login --with-token",
    "aws configure set aws_secret_access_key {}",
    "vault login {}",
    "export TOKEN_GITHUB={}",
    "const mapboxKey = '{}';",
    'const API_KEY =\n  "{}";',
    "process.env.JWT_SECRET || '{}'",
    'os.environ.setdefault("SECRET_KEY", "{}")',
    "jwt.sign(payload, '{}')",
    "<key>API_KEY</key>\n<string>{}</string>",
    '<add key="ApiKey" value="{}" />',
    "https://example.com/callback?code={}&state=1",
    "Authorization: Other-Scheme {}",
    "the API key for staging is {}",
    "here's the token {}",
    "Unseal Key 1: {}",
    "token:\n```\n{}\n```",
]
AROUND_PASSWORDS = [
    "postgres://app:{}@db.example.com:5432/shop",
    "redis://:{}@localhost",
    "DB_PASSWORD={}",
    "PGPASSWORD={} psql",
    "SMTP_PASS='{}'",
    "  password: {}\n  port: 5432",
    "spring.datasource.password={}",
    "connect(user='app', password='{}')",
    "'password' => '{}',",
    "Server=db;Password={};Encrypt=true",
    "machine example.com login app password {}",
    "the password is {}",
    "mysql -u root -p{} shop",
    "sshpass -p '{}' ssh host",
    "curl -s -u app:{} example.com",
    "docker login -u app -p {}",
    "tool --password {}",
    "CREATE USER app WITH PASSWORD '{}';",
    "ALTER USER app IDENTIFIED WITH plugin BY '{}';",
    '["mysql", "-u", "root", "-p{}", "shop"]',
    "run(['sshpass', '-p', '{}', 'ssh'])",
    "spawn('docker', ['login', '-u', 'me', '-p', '{}'])",
    "command:\n  - mysql\n  - -p{}",
    "mysqldump -h db \\\n  -p{} shop",
    "ldapsearch -x -w {} -b dc=x",
    "htpasswd -b .htpasswd admin {}",
    "echo '{}' | sudo -S make install",
    "zip -P {} a.zip a.txt",
    "sqlplus app/{}@orcl",
    "app:{}@tcp(db:3306)/shop",
    "db.example.com:5432:shop:app:{}",
    "requirepass {}",
    "DB_PASSWORD=${{DB_PASSWORD:-{}}}",
    "PASSWORD_ADMIN={}",
    "password: >-\n    {}\nuser: app",
    'variable "db_password" {{\n  default = "{}"\n}}',
    "define('DB_PASSWORD', '{}');",
    'source.setPassword("{}");',
    'let password = String::from("{}");',
    'mysqli_connect("db", "root", "{}", "shop");',
    'get(url, auth=("app", "{}"))',
    "page.getByLabel('Password').fill('{}');",
    "the password for the staging db is {}.",
    "I changed the password to {} today",
    "try {} as the password",
    "login: admin / {}",
    "**Password:** `{}`",
    "| password | {} |",
    "パスワードは{}です",
    "Passwort: {}",
]


def key_blocks(rng):
    """Each text, with the lines of key material in it."""
    for label in ("RSA PRIVATE KEY", "OPENSSH PRIVATE KEY", "PGP PRIVATE KEY BLOCK"):
        body = textwrap.wrap(base64.b64encode(rng.randbytes(400)).decode(), 64)
        headers = ["Version: 1", ""] if "PGP" in label else []
        lines = [f"-----BEGIN {label}-----", *headers, *body, f"-----END {label}-----"]
        for text in (
            "\n".join(lines),
            "\r\n".join(lines),
            " ".join(lines),
            "key: |\n" + "\n".join("    " + line for line in lines),
            "\n".join(f"{number:6}→{line}" for number, line in enumerate(lines, 98)),
            "\n".join(f"deploy/id.pem:{number}:{line}" for number, line in enumerate(lines, 1)),
            " +\n".join(f'  "{line}\\n"' for line in lines),
            "\n".join(lines[:-3]) + "\n[cut off]",
            "\n".join(lines[4:]),
        ):
            yield text, [line for line in body if line in text]


def planted(seed):
    """Each group's name, a text, and the secrets in it."""
    rng = random.Random(seed)
    for place in AROUND_KEYS:
        for key in vendor_keys(rng):
            yield "vendor keys", place.format(key), [key]
    for place in AROUND_TOKENS:
        for token in (chars(rng, 40), chars(rng, 32, HEX), chars(rng, 43, URL64)):
            yield "named tokens", place.format(token), [token]
    for place in AROUND_PASSWORDS:
        word = rng.choice(["Otter", "maple", "Quartz"]) + chars(rng, 4, string.digits)
        for password in (chars(rng, 20), word, word + "!" + chars(rng, 3), "p%40" + chars(rng, 9)):
            yield "passwords", place.format(password), [password]
    for text, body in key_blocks(rng):
        yield "private keys", text, body


def spellings(text):
    """The text as it is, and inside JSON that is itself quoted in text, once and twice."""
    once = json.dumps({"output": text}, ensure_ascii=False)
    return text, once, json.dumps([once], ensure_ascii=False)
