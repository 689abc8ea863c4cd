package scrub

import (
	"encoding/base64"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// A sample is a secret of one kind, with the text around it that is to be kept.
type sample struct{ kind, before, secret, after string }

func samples() []sample {
	hexed := func(n int) string { return fake("fa4e0", n) }
	caps := func(n int) string { return fake("FAKE2", n) }
	token := func(kind string, pieces ...string) sample {
		return sample{kind: kind, secret: strings.Join(pieces, "")}
	}
	return []sample{
		token("countersign-token", "cst_", caps(26)),
		token("countersign-token", "cst_", fake("fake2", 52)),
		token("github-token", githubToken()),
		token("github-token", "github_pat_", mixed(22), "_", mixed(59)),
		token("github-token", "ghs_", fake("1", 7), "_eyJ", mixed(33), ".eyJ", mixed(380), "-_.", mixed(86)),
		token("gitlab-token", "glpat-", mixed(20)),
		token("gitlab-token", "glrtr-", mixed(40), ".01.", fake("fake2", 9)),
		token("gitlab-token", "glffct-", mixed(20)),
		token("gitlab-token", "glwt-", mixed(40), ".01.", fake("fake2", 9)),
		token("gitlab-token", "GR1348941", mixed(20)),
		token("atlassian-token", "ATATT3", mixed(177), "=", caps(8)),
		token("atlassian-token", "ATBB", mixed(24), caps(8)),
		token("npm-token", "npm_", mixed(36)),
		token("pypi-token", "pypi-AgE", mixed(150)),
		token("rubygems-token", "rubygems_", hexed(48)),
		token("nuget-key", "oy2", fake("fake2", 43)),
		token("docker-token", "dckr_pat_", mixed(27)),
		token("jfrog-key", "AKCp", mixed(69)),
		token("jfrog-key", "AKCp", mixed(70)),
		token("jfrog-key", "cmVmdGtu", mixed(56)),
		token("circleci-token", "CCIPAT_", mixed(22), "_", hexed(40)),
		token("buildkite-token", "bkua_", hexed(40)),
		token("buildkite-token", "bkct_", mixed(73)),
		token("sonar-token", "squ_", hexed(40)),
		token("sonar-token", "sqco_", mixed(59)),
		token("sourcegraph-token", "sgp_", hexed(16), "_", hexed(40)),
		token("sourcegraph-token", "sgp_", "local_", hexed(40)),
		token("aws-access-key", "AKIA", caps(16)),
		{"aws-secret-key", "aws_secret_access_key = ", mixed(20) + "/" + mixed(19), ""},
		{"aws-secret-key", `"SecretAccessKey": "`, mixed(40), `"`},
		{"aws-secret-key", "AWS_SECRET_ACCESS_KEY=", mixed(40), ""},
		{"aws-session-token", `"SessionToken":"`, mixed(300) + "==", `"`},
		token("aws-bedrock-key", "bedrock-api-key-", mixed(200)),
		token("aws-bedrock-key", "ABSK", mixed(127), "="),
		token("google-api-key", "AIza", mixed(35)),
		token("google-api-key", "AQ.", "Ab8RN6", mixed(44)),
		token("google-oauth-token", "ya29.", mixed(120)),
		token("google-client-secret", "GOCSPX-", mixed(28)),
		{"azure-key", "AccountName=a;AccountKey=", mixed(86) + "==", ";EndpointSuffix=b"},
		token("azure-key", mixed(52), "JQQJ99", caps(26)),
		token("azure-client-secret", "f.k8", "Q~", mixed(17), "~-", mixed(15)),
		token("alibaba-access-key", "LTAI", mixed(20)),
		token("alibaba-access-key", "LTAI", mixed(17)),
		token("digitalocean-token", "dop_v1_", hexed(64)),
		token("heroku-token", "HRKU-", mixed(60)),
		token("netlify-token", "nfp_", mixed(36)),
		token("netlify-token", "nfc_", mixed(36)),
		token("fly-token", "fm2_", mixed(200)),
		token("fly-token", "fm1r_", mixed(200)),
		token("fly-token", "fo1_", mixed(43)),
		token("vercel-token", "vcp_", mixed(56)),
		token("render-key", "rnd_", mixed(28)),
		token("openshift-token", "sha256~", mixed(43)),
		token("tailscale-key", "tskey-", "auth-", mixed(12), "-", mixed(32)),
		token("vault-token", "hvs.", mixed(24)),
		{"terraform-token", mixed(14) + ".atlasv1.", mixed(67), ""},
		token("pulumi-token", "pul-", hexed(40)),
		token("doppler-token", "dp.st.", "dev.", mixed(43)),
		token("doppler-token", "dp.scim.", mixed(40)),
		token("1password-token", "ops_eyJ", mixed(300)),
		token("age-key", "AGE-SECRET-KEY-1", caps(58)),
		token("age-key", "AGE-SECRET-KEY-", "PQ-1", caps(58)),
		token("databricks-token", "dapi", hexed(32)),
		token("planetscale-token", "pscale_pw_", mixed(43)),
		token("planetscale-token", "pscale_tkn_", mixed(20), ".", mixed(22)),
		token("supabase-token", "sbp_", hexed(40)),
		token("supabase-token", "sbp_", "oauth_", hexed(40)),
		token("neon-key", "napi_", fake("fake2", 64)),
		token("mongodb-secret", "mdb_sa_sk_", mixed(40)),
		token("anthropic-key", "sk-ant-", "api03-", mixed(93), "AA"),
		token("openrouter-key", "sk-or-v1-", hexed(64)),
		token("openai-key", "sk-proj-", mixed(70), "_-", mixed(80)),
		token("openai-key", "sk-", mixed(48)),
		token("openai-key", "sk-service-", "ci-", mixed(48)),
		token("huggingface-token", "hf_", mixed(34)),
		token("huggingface-token", "api_org_", mixed(34)),
		token("groq-key", "gsk_", mixed(52)),
		token("xai-key", "xai-", mixed(80)),
		token("xai-key", "xai-", mixed(40), "_", mixed(39)),
		token("perplexity-key", "pplx-", mixed(48)),
		token("replicate-token", "r8_", mixed(37)),
		token("replicate-token", "r8_", mixed(18), "-", mixed(18)),
		token("nvidia-key", "nvapi-", mixed(64)),
		token("together-key", "tgp_v1_", mixed(43)),
		token("cerebras-key", "csk-", fake("fake2", 48)),
		token("wandb-key", "wandb_v1_", mixed(27), "_", mixed(49)),
		token("langsmith-key", "lsv2_pt_", hexed(32), "_", hexed(10)),
		token("pinecone-key", "pcsk_", mixed(6), "_", mixed(63)),
		token("tavily-key", "tvly-", "dev-", mixed(32)),
		token("slack-token", "xoxb-", fake("1", 12), "-", fake("2", 13), "-", mixed(24)),
		token("slack-token", "xoxd-", mixed(30), "%2F", mixed(90), "%3D"),
		{"slack-webhook", "https://hooks.slack.com/services/", caps(9) + "/" + caps(11) + "/" + mixed(24), ""},
		{"slack-webhook", "https://hooks.slack.com/workflows/", caps(9) + "/" + caps(11) + "/" + fake("1", 18) + "/" + mixed(24), ""},
		{"discord-webhook", "https://discord.com/api/webhooks/", fake("1", 18) + "/" + mixed(68), ""},
		{"telegram-token", "https://api.telegram.org/bot", fake("1", 10) + ":AA" + mixed(33), "/getMe"},
		token("sendgrid-key", "SG.", mixed(22), ".", mixed(43)),
		token("brevo-key", "xkeysib-", hexed(64), "-", mixed(16)),
		token("notion-token", "ntn_", mixed(46)),
		token("notion-token", "secret_", mixed(43)),
		token("linear-key", "lin_api_", mixed(40)),
		token("figma-token", "figd_", mixed(40)),
		token("figma-token", "figp_", mixed(38)),
		token("hubspot-token", "pat-na1-", hexed(8), "-0000-0000-0000-", hexed(12)),
		token("postman-key", "PMAK-", hexed(24), "-", hexed(34)),
		token("stripe-key", "sk_live_", mixed(24)),
		token("stripe-key", "rk_prod_", mixed(24)),
		token("webhook-secret", "whsec_", mixed(32)),
		token("square-token", "sq0csp-", mixed(43)),
		token("shopify-token", "shpat_", hexed(32)),
		token("sentry-token", "sntryu_", hexed(64)),
		token("sentry-token", "sntrya_", hexed(64)),
		token("grafana-token", "glsa_", mixed(32), "_", hexed(8)),
		token("grafana-token", "eyJrIjoi", mixed(80), "=="),
		token("posthog-key", "phx_", mixed(47)),
		token("newrelic-key", "NRAK-", caps(27)),
		token("newrelic-key", "NRII-", mixed(32)),
		token("dynatrace-token", "dt0c01.", caps(24), ".", caps(64)),
		token("dynatrace-token", "dt0s16.", caps(8), ".", caps(64)),
		token("jwt", "eyJ", mixed(33), ".eyJ", mixed(60), ".", mixed(43)),
		token("private-key", armour("RSA PRIVATE KEY", keyLines(3, "\n"))),
		{"url-password", "postgres://app:", "fakefake", "@db:5432/app"},
		{"url-password", "mysql://root:", "fakepassword", "@db"},
		{"url-password", "ftp://émile:", "fäke-1", "@host"},
		{"url-password", "redis://:", "f@ke:p&ss!", "@cache"},
		{"url-password", "mongodb+srv://app:", "fa/ke#1", "@cluster/db?w=1"},
		{"url-password", "https://me@example.com:", "%40fake1", "@host/a@b"},
		{"connection-password", "app:", "fake:1", "@tcp(db:3306)/app"},
		{"connection-password", "Server=db;User Id=sa;Password=", "fake!1", ";Encrypt=true"},
		{"connection-password", "host=db user=app password=", "fake1", " sslmode=require"},
		{"connection-password", "jdbc:mysql://db/app?user=app&password=", "fake1", "&ssl=true"},
		{"authorization", "Authorization: Bearer ", "fake-token-1", ""},
		{"authorization", `{"authorization":["Basic `, base64.StdEncoding.EncodeToString([]byte("me:fake")), `"]}`},
		{"authorization", "Proxy-Authorization: ", mixed(32), ""},
		{"oauth-secret", `{"refresh_token": "`, "1//" + mixed(40), `"}`},
		{"oauth-secret", "https://host/me?access_token=", mixed(40), "&fields=id"},
		{"api-key", "x-api-key: ", mixed(32), ""},
		{"env-secret", "DB_PASSWORD=", "fake&pass;1", ""},
		{"env-secret", `export SERVICE_API_KEY="`, hexed(32), `"`},
		{"env-secret", "ADMIN_PASSWORD=", "fake-horse-battery", ""},
		{"env-secret", "export ADMIN_PASSWORD=", "fake-horse-battery", ""},
		{"env-secret", "DB_PASSWORD='", "fake1(call)", "'"},
		{"env-secret", "APP_SECRET=", "/" + mixed(30), ""},
		{"authorization", "headers[\"Authorization\"]\t= \"Bearer ", "fake-token-1", `"`},
		{"connection-password", "https://host/?password=", "fake1", ""},
		{"connection-password", "Server=db; Password=", "fake(1", ""},
		{"connection-password", "Server=db;Pwd=", "fake-1)", ""},
		{"connection-password", "host=db password='", "fake1", "'"},
		{"env-secret", "run -e JWT_SECRET=", mixed(16), "; ls"},
	}
}

func TestEveryKindIsMasked(t *testing.T) {
	s := build(t, Options{})
	var seen []string
	for _, c := range samples() {
		seen = append(seen, c.kind)
		for _, around := range [][2]string{{"", ""}, {"é\n", "\r\nnext"}} {
			before, after := around[0]+c.before, c.after+around[1]
			expect(t, s, before+c.secret+after, before+"<"+c.kind+">"+after)
		}
	}
	slices.Sort(seen)
	if seen = slices.Compact(seen); !slices.Equal(seen, kinds()) {
		t.Errorf("samples cover %v, but the kinds are %v", seen, kinds())
	}
}

func TestEveryKindIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/secrets.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range kinds() {
		if !strings.Contains(string(page), "`"+kind+"`") {
			t.Errorf("%s is missing", kind)
		}
	}
	if _, _, placeholder := build(t, Options{}).Arguments([]byte(encode(t, string(page)))); placeholder {
		t.Error("an agent could not edit the page: it holds a real placeholder")
	}
}

func TestTokensAreFoundWhereTheyStand(t *testing.T) {
	s := build(t, Options{})
	for _, before := range []string{"token%3D", "\x1b[1;31m", "\x1b[K", "<b>", "\t", "令牌", "_", "-", `C:\`, `\x3e`, "Ab/C-d/Ef_/Gh/I-j/Kl_/Mn/O-p/Qr_/St/", "A/B/C/d/E/F/g/H/I/j/K/L/m/N/O/p/Q/", fake("A", 40) + "/", "/srv/Some/rather/long/path/of/directories/2027/"} {
		expect(t, s, before+githubToken()+".", before+"<github-token>.")
		expect(t, s, before+"AKIA"+fake("FAKE", 16), before+"<aws-access-key>")
	}
}

func TestOrdinaryTextIsKept(t *testing.T) {
	s := build(t, Options{})
	for _, text := range []string{
		"ENG-123: rotate the API key, see https://linear.app/acme/issue/ENG-123/task-secret-token-rotation-for-the-billing-service",
		"id 3f2b8c1e-9a4d-4e6f-8b7a-1c2d3e4f5a6b, commit " + fake("0a1b2c", 40) + ", IBAN UK12345678901234567890",
		"task-" + mixed(40) + " ghp_short sk-learn-compatible-estimators-and-transformers npm_config_registry",
		"cache-key-" + fake("0a1b", 32) + " cst_parser_node_visitor_for_expressions",
		"napi_create_threadsafe_function nfc_reader_session_did_become_active_callback xai-" + fake("explains-", 80),
		"secret_" + fake("rotation", 43) + " r8_" + fake("keep_rules_", 37) + " HEAD8Q~1 " + fake("1", 13) + ":AA" + mixed(33),
		"https://example.com:8080/@scope/pkg http://[::1]:80/a@b ssh://git@host:22/x mailto:a@b.c",
		"https://example.com:443,me@example.com ws://host:${PORT}/@vite",
		"postgres://user:password@host postgres://u:${PW}@h mysql://%s:%s@%s amqp://u:<password>@h x://u:****@h",
		"Authorization: Bearer $TOKEN, Authorization: Bearer <token>, Authorization: Bearer YOUR_ACCESS_TOKEN",
		"Authorization: Basic authentication is weak. authorization = request.headers.authorizationHeader",
		"API_KEY=your-api-key-here\nDB_PASSWORD=${DB_PASSWORD}\nSECRET_KEY=\nCACHE_KEY=build-2027-01\nPRIVATE_KEY=/etc/ssl/key2.pem",
		"NEXT_PAGE_TOKEN=" + mixed(20) + "\nPWD=/home/me2\nGITHUB_TOKEN=$(gh auth token)\nSECRET_KEY=base64.b64decode(key)",
		"DB_PASSWORD={{vault}}\nAPI_KEY=[api-key-1]\nAPI_KEY=(api-key-1)\nAPI_KEY=%KEY_123%\nAPI_KEY=a1-${SUFFIX}\nAPI_KEY=./keys/k1.pem\nAPI_KEY=example-123",
		"assword=x", "a; Password=fake1", `b=c;Pwd=read(1) the password=fake1 C:\`,
		"connect(host=host, user=user, password=args.password)",
		`const header = "-----BEGIN RSA PRIVATE KEY-----" // parsed by ParsePKCS1PrivateKeyFromBytes`,
		"-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----",
		armour("PRIVATE KEY", "XXXX\nXXXX"),
		armour("CERTIFICATE", keyLines(3, "\n")), armour("PUBLIC KEY", keyLines(3, "\n")),
	} {
		expect(t, s, text, text)
	}
}

func keyLines(n int, separator string) string {
	return strings.Repeat(mixed(31)+"/+"+mixed(31)+separator, n) + "Fak3=="
}

func armour(label, body string) string {
	return "-----BEGIN " + label + "-----\n" + body + "\n-----END " + label + "-----"
}

func TestPrivateKeysAreMaskedWhole(t *testing.T) {
	s, plain := build(t, Options{}), armour("OPENSSH PRIVATE KEY", keyLines(30, "\n"))
	for _, c := range []sample{
		{secret: plain, before: "key: ", after: "\nnext: 1"},
		{secret: strings.ReplaceAll(plain, "\n", "\r\n    ")},
		{secret: strings.ReplaceAll(plain, "\n", " ")},
		{secret: strings.ReplaceAll(plain, "\n", "")},
		{secret: strings.ReplaceAll(plain, "\n", `\n`), before: `KEY="`, after: `\n"`},
		{secret: strings.ReplaceAll(plain, "\n", "\\n\" +\n\t\""), before: `"`, after: `"`},
		{secret: strings.ReplaceAll(plain, "\n", "\n    12\t"), before: "    11\t"},
		{secret: strings.ReplaceAll(plain, "\n", "\n-"), before: "@@\n"},
		{secret: armour("RSA PRIVATE KEY", "Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,"+fake("0A", 32)+"\n\n"+keyLines(3, "\n"))},
		{secret: armour("PGP PRIVATE KEY BLOCK", "Version: 2\nComment: "+fake("a test ", 150)+"\n\n"+keyLines(3, "\n")+"\n=Fak3")},
		{secret: armour("PRIVATE KEY", "MIIEfake")},
		{secret: "-----BEGIN PRIVATE KEY----- /" + strings.Repeat(mixed(63)+" ", 20) + "-----END PRIVATE KEY-----"},
		{secret: fake("a", 64) + "\n" + fake("A", 20) + "\n-----END PRIVATE KEY-----", before: "(cut)\n"},
		{secret: plain[:300], after: "\n\n(output was cut here)"},
		{secret: plain[:36+65+5]},
		{secret: plain[:36+65+5], after: "... (cut)"},
		{secret: plain[len(plain)-300:], before: "(the last lines)\n", after: "\n$"},
		{secret: keyLines(3, "\n"), before: "Private-Lines: 4\n", after: "\n\n"},
	} {
		expect(t, s, c.before+c.secret+c.after, c.before+"<private-key>"+c.after)
	}
	expect(t, s, plain[:300]+"\n"+plain, "<private-key>\n<private-key>")
}

func TestKeyCutAnywhereLeaksLessThanAShortLine(t *testing.T) {
	s, body := build(t, Options{}), wrap(base64.StdEncoding.EncodeToString(noise(500)), 64, "\n")
	key := armour("PRIVATE KEY", body)
	for cut := 0; cut < len(key); cut += 3 {
		for _, piece := range []string{key[:cut] + " (cut)", "(cut) " + key[cut:]} {
			got := s.Text(piece)
			for i := range len(body) - 2*minKeyLine {
				if strings.Contains(got, body[i:i+2*minKeyLine]) {
					t.Fatalf("cut at %d: got %q", cut, got)
				}
			}
		}
	}
}

func TestKeyInAListOfLinesIsMasked(t *testing.T) {
	lines := strings.Split(armour("EC PRIVATE KEY", keyLines(2, "\n")), "\n")
	got := brief(string(build(t, Options{}).JSON([]byte(encode(t, lines)))))
	if want := "[" + strings.Repeat(`"<private-key>",`, 4) + `"<private-key>"]`; got != want {
		t.Errorf("got %s", got)
	}
}

func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestBinaryDataIsNotCorrupted(t *testing.T) {
	s := knowing(t, "fake8chr")
	std, url := base64.StdEncoding.EncodeToString(noise(3<<18)), base64.RawURLEncoding.EncodeToString(noise(3<<18))
	for _, blob := range []string{
		std, url, wrap(std, 76, "\r\n"),
		std[:200] + "/AKIA" + fake("A", 16) + "+" + std[:200],
		url[:200] + "-sk-" + mixed(40) + "_" + url[:200],
	} {
		if s.Text(blob) != blob {
			t.Errorf("changed %.20s...", blob)
		}
	}
}

func TestAPasswordThatOnlyResemblesAStandInIsMasked(t *testing.T) {
	s := build(t, Options{})
	for _, password := range []string{"[fake1", "fake1]", "(fake1", "fake1)", "$fake1", "FAKEFAKE", ",fake1", "1fake", fake("-", 28) + "pass1"} {
		expect(t, s, "db://app:"+password+"@host", "db://app:<url-password>@host")
	}
	for _, password := range []string{`fake-pw-1\x0020rest`, `fake-pw-1\u001grest`, `fake-pw-1\u12`, `fake-pw-1\`} {
		if got := brief(s.Text("DB_PASSWORD=" + password)); got != "DB_PASSWORD=<env-secret>" {
			t.Errorf("%s: got %s", password, got)
		}
	}
	expect(t, s, "-:app:fake1@tcp(db)", "-:app:<connection-password>@tcp(db)")
}

func TestEverySecretOfAFileIsMasked(t *testing.T) {
	s := build(t, Options{})
	expect(t, s, strings.Repeat("DB_PASSWORD=fake-pass-1\n", 20), strings.Repeat("DB_PASSWORD=<env-secret>\n", 20))
	blob := base64.StdEncoding.EncodeToString(noise(48)) + "/"
	expect(t, s, blob+githubToken(), blob+"<github-token>")
}

// Reading a run again for each anchor in it would take hours.
func TestTextThatIsAllAnchorsIsReadOnce(t *testing.T) {
	s := build(t, Options{})
	for _, unit := range []string{"TOKEN=", "eyJ-sk-ant_", "-pypi-AgE", `\u005c` + strings.Repeat("u005c", 100_000)} {
		began := time.Now()
		if s.Text(strings.Repeat(unit, 1<<20/len(unit))); time.Since(began) > 30*time.Second {
			t.Errorf("%.20q took %v", unit, time.Since(began))
		}
	}
}
