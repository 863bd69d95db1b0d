"""Secrets in the forms that programs hold them in, and ordinary values that only look like them."""

import json

import pytest

from tests.producers.redaction.secrets import BODY, LOGIN, PEM, in_base64
from tests.producers.redaction.test_texts import redact

RANDOM, HEX, CHOSEN = BODY[:20], "9f86d081884c7d659a2feaa0c55ad015", "Summer2024!"
ANY_PASSWORD = [
    *('{"password_confirmation": "@"}', '{"new_password1": "@"}', '{"confirmPassword": "@"}', '{"PASSWORD_2": "@"}'),
    *('{"user[password]": "@"}', '{"passcode": "@"}', '{"client_secret_value": "@"}', '{"API_KEY_PROD": "@"}'),
    *('{"Ocp-Apim-Subscription-Key": "@"}', '{"passwords": ["@"]}', '{"password": {"old": "@"}}', "REDIS_PW=@"),
    *('[["x-api-key", "@"]]', '[["a", "b"], ["authorization", "Token @"]]', '["Cookie", "sid=@"]'),
    *("[('x-api-key', '@')]", "[(b'host', b'a'), (b'x-api-key', b'@')]", "Headers([('password', '@')])"),
    *('{"key": "X-Api-Key", "value": "@"}', '{"value": "@", "name": "X-Api-Key"}', '["mysql", "--password", "@"]'),
    *('{"Name": "/prod/db/password", "Type": "SecureString", "Value": "@"}', "{'name': 'api_key', 'value': '@'}"),
    *('{"key": "db.password", "value": {"stringValue": "@"}}', "Header(name='x-api-key', value='@')"),
    *('{"ParameterKey": "DBPassword", "ParameterValue": "@"}', "- name: DB_PASSWORD\n  value: @\n- name: A"),
    *("    client-key-data: @\n", "[db]\npassword = @\n", 'password = """@"""', "password:\n  value: @"),
    *("spring.datasource.password=@", "export MYSQL_PWD='@'", "ENV DB_PASSWORD @", '$env:API_KEY = "@"'),
    *('<add key="ApiKey" value="@"/>', '<property name="password">@</property>', '<db password="@"/>'),
    *("<name>fs.secret.key</name>\n<value>@</value>", "<password><![CDATA[@]]></password>", "DB_PASSWORD ?= @"),
    *("Server=a;Password=@;User Id=b", "Driver={x};Pwd={@;1};", "jdbc:oracle:thin:scott/@@db1", "a=1&password=@"),
    *("CREATE USER a WITH PASSWORD '@';", "ALTER USER a IDENTIFIED BY '@';", "machine a login b password @"),
    *("mysql -u root -p@ shop", "sshpass -p @ ssh a", "docker login -u a -p @", "redis-cli -a @ ping"),
    *("keytool -storepass @", "tool --api-key=@", "aws configure set aws_secret_access_key @", "next=%2Fpassword%3D@"),
    *('password: str = "@"', 'const apiKey: string = "@";', "'password' => '@',", 'password := "@"'),
    *('get(url, auth=("ann", "@"))', "The password is '@'.", "ann:@@tcp(db1:3306)/shop", "curl -uann:@ a"),
    *('variable "db_password" {\n  default = "@"\n}', "password=SecretStr('@')", "bindpw: @"),
    *("<key>APIKey</key>\n\t<string>@</string>", 'form-data; name="password"\r\n\r\n@\r\n--b', "db:5432:shop:ann:@"),
    *("echo '@' | docker login -u a --password-stdin", "echo @ | sudo -S ls"),
    *("data:\n  a: b\n  url: |\n    @\nkind: Secret\n", '{"data": {"url": "@"}, "kind": "Secret"}'),
]
UNLIKE_A_WORD = [
    *("my password is @", "requirepass @", "define('DB_PASSWORD', '@');", 'os.getenv("API_KEY", "@")'),
    *('user.setPassword("@")', 'if password == "@":', "| password | @ |", "password:\n  @\n", '{"pass": "@"}'),
    *('["Host", "a", "X-Api-Key", "@"]', "('x-api-key', '@')", '{"password_admin": "@"}'),
    *("user,password\nann,\nbo,@\n", 'id,api_key,name\r\n1,"@","Lee, Ann"', "id\ttoken\n1\t@", "secret,id\n@,1"),
    *("| id | api_key |\n|---|---|\n| 1 | @ |", " id | password\n----+-----\n  1 | @\n(1 row)"),
    *('{"columns": ["id", "password"], "rows": [[1, null], [2, "@"]]}', '[["pwd", "user"], ["@", "ann"]]'),
]
RANDOM_ONLY = [
    *("AZURE_OPENAI_KEY=@", '{"x-functions-key": "@"}', "DD_APP_KEY: @", "API_KEY_OPENAI=@", "GITHUB_PAT=@"),
    *("https://a.example/v1?key=@&q=1", "https://a.example/k?X-Amz-Signature=@", "https://a.example/?sv=1&sig=@"),
    *("https://a.example/?a=1&amp;Signature=@", "https://a.example/cb?code=@", "https://@@github.com/a/b"),
    *("https://discord.com/api/webhooks/123/@", "JSESSIONID=@; Path=/", "use the token @ for this", '{"auth": "@"}'),
    *('[["x-goog-key", "@"]]', "https://a.example/k?q-ak=a&q-signature=@", "https://mainnet.infura.io/v3/@"),
    *("name,token\nci,@", "id,api_key\n1,key_@", "PASS: x9Q/@", "https://a.example/k?oauth_signature=@%3D"),
    "https://a.example/in?next=https%3A%2F%2Fb.example%2Fk%3FX-Amz-Signature%3D@%26a%3D1",
]
CASES = [
    *((template, secret) for template in ANY_PASSWORD for secret in ("swordfish", CHOSEN, RANDOM)),
    *((template, secret) for template in UNLIKE_A_WORD for secret in ("hunter2", CHOSEN, RANDOM)),
    *((template, secret) for template in RANDOM_ONLY for secret in (RANDOM, HEX)),
    *(("see @.", prefix + BODY) for prefix in ("tvly-", "nvapi-", "pcsk_", "shpat_", "hvs.", "acme_sk_", "glrt-")),
    *(('{"key": "@"}', RANDOM), ('{"auths": {"a": {"auth": "@"}}}', LOGIN), ("tls: @", in_base64(PEM))),
    *(("ann:@:19000", f"$6$salt${BODY}"), ("bot123456789:@/send", f"AA{BODY}"), ('{"password": @}', "4821")),
]
ORDINARY = [
    *('{"prior_authorization": "denied"}', '{"prior_authorization": "PA-2024-00187"}', '{"failed_passwords": 37}'),
    *('{"authorization": "Needs a manager"}', '{"cookies": 12}', '{"cookie": "chocolate chip"}', '{"api_keys": 3}'),
    *('{"credentials": "MD, PhD"}', '{"credentials": ["RN", "BSN"]}', '{"credentials": "same-origin"}'),
    *('{"password": "Must be at least 8 characters"}', '{"password": ["This field is required."]}'),
    *('{"password": {"min_length": 8, "digits": true}}', '{"secret": {"secretName": "tls"}}', '{"api_key": "not set"}'),
    *('{"forgot_password": "https://example.com/reset"}', '{"private_key": "/etc/ssl/a.pem"}', '{"password": "****"}'),
    *('{"password_changed_at": "2024-05-01T10:00:00Z"}', '{"api_key": "YOUR_API_KEY"}', '{"api_key_id": "a1b2c3d4"}'),
    *('{"token": "internationalization"}', '{"tokens": ["the", "cat"]}', '{"boarding_pass": "issued"}'),
    *(f'{{"key": "{HEX}"}}', f'{{"cache_key": "{RANDOM}"}}', f'{{"public_key": "{RANDOM}"}}', '{"key": "PROJ-1234"}'),
    *(f'{{"signature": "{RANDOM}"}}', f'{{"session_id": "{HEX}"}}', f'{{"id": "call_{RANDOM}", "commit": "{HEX}"}}'),
    *('{"Key": "reports/2024/q1-summary.csv"}', '["username", "password", "email"]', '[["password", "email"]]'),
    *('{"required": ["password", "confirm_password"]}', '{"auth": "oauth2"}', '{"secret_name": "prod-db-2"}'),
    *("ann ALL=(ALL) NOPASSWD: /usr/bin/systemctl restart app", "PasswordAuthentication no", "OLDPWD=/tmp"),
    *("GOOGLE_APPLICATION_CREDENTIALS=/etc/gcp/a.json", "Failed password for root from 10.0.0.7 port 22"),
    *("api_key: ${KEY}  # from the vault", "password: !Ref DbPassword", "Authorization: required for surgery"),
    *("const token = response.data.accessToken;", "password = getpass.getpass()", "login(password=new_password)"),
    *("api_key: Optional[str] = None", "self.api_key = key", 'fields = ("password", "is_active")', "mkdir -p a/b"),
    *("https://a.example/?key=title&code=US&sort=1", "mysql -u root -p shop", "The key is to stay calm."),
    *('{"has_password": "Y"}', '{"auth": "service_account"}', "WHERE password = :password", "Secrets: 0 found"),
    *("secret-manager-7d9f8b6c5d-x2k4p", "docker run mysql -p3306:3306", "token: OAuth2Token | None = None"),
    "kind: ConfigMap\ndata:\n  url: db1\n---\nkind: Secret\nmetadata:\n  name: db\n",
    f"The link to reset the password is https://example.com/reset/{RANDOM}",
    *("--- PASS: TestLogin2 (0.01s)", "PASS: tests/test_a1.py", "passwd: files systemd", "echo $PW | sudo -S ls"),
    *(f'{{"resumeToken": "{HEX}"}}', f'{{"ClientRequestToken": "{HEX}"}}', "token,count\nthe,12\ngpt-4o,3"),
    *("    user, password,\n    host1, port22,\n", "| Secret | Use |\n|---|---|\n| S3_BUCKET | Uploads |"),
    *('{"Authorization": "Bearer ${TOKEN}"}', 'headers["Authorization"] = "Basic %s" % a', "user_pass = '%s:%s' % a"),
    *("token,logprob\nfloat32,-0.2\nCOVID19,-1", '{"columns": ["Token", "Price"], "rows": [["1INCH/USDT", 1]]}'),
    *("| Service | Auth |\n|---|---|\n| a | OAuth2/OIDC |", "| Token | Value |\n|---|---|\n| blue500 | #00f |"),
    "| Secret | Use |\n|---|---|\n| `S3_BUCKET` | a |\n| k8s-tls | b |\n| prod/db1/main | c |",
    *("a.c:5432:10:warning:unused", "a.log:5432:2024-01-01T12:30:45Z GET", "2001:db8:85a3:5432:8a2e:370:7334:1"),
    *("https://a.example/?method_signature=foo%28int32%29", "https://a.example/?u=b%3Ftype_signature%3Dint32%2Cstr"),
    *("echo hello | tee a; sudo -S ls", 'echo "$user:$pass" | chpasswd', 'input; name="password"\n\nIt holds one'),
    *(f"token,balance\n0x{HEX},3", "PASS: e2e/login2.js"),
    *("--password-file /run/secrets/db", "docker login --password-stdin a.example", "npm_config_user_agent_string_x"),
]


@pytest.mark.parametrize(("template", "secret"), CASES)
def test_a_secret_is_found_in_any_common_form_and_inside_json(template, secret):
    text = template.replace("@", secret, 1)
    for held in (text, json.dumps({"stdout": text})):
        redacted = redact(held)
        assert secret[:-1] not in redacted
        assert redact(redacted) == redacted


@pytest.mark.parametrize("text", ORDINARY)
def test_an_ordinary_value_stays_whatever_its_name(text):
    assert redact(text) == text


def test_only_the_signature_of_a_url_goes():
    url = "https://b.example/k?X-Amz-Expires=60&X-Amz-Signature={}&x-id=GetObject"
    assert redact(url.format(HEX)) == url.format("[redacted:url-signature]")
