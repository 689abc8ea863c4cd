package scrub

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"
	"unicode/utf16"
)

// fake returns n characters that stand in for a token's random part.
func fake(alphabet string, n int) string { return strings.Repeat(alphabet, n)[:n] }

func mixed(n int) string { return fake("Fak3T0k", n) }

func githubToken() string { return "ghp_" + mixed(36) }

func build(t testing.TB, opts Options) *Scrubber {
	t.Helper()
	if opts.Key == nil {
		opts.Key = []byte("test")
	}
	s, err := New(opts)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func knowing(t testing.TB, value string) *Scrubber {
	t.Helper()
	return build(t, Options{Known: map[string]string{"NAME": value}})
}

func encode(t testing.TB, v any) string {
	t.Helper()
	raw, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return string(raw)
}

// brief shortens each placeholder to <kind>.
func brief(text string) string {
	return regexp.MustCompile(`\[REDACTED:([a-z0-9-]+):[0-9a-f]{16}\]`).ReplaceAllString(text, "<$1>")
}

func TestArgumentsGiveAllThreeAnswers(t *testing.T) {
	s := knowing(t, "fake-value")
	out, known, placeholder := s.Arguments([]byte(encode(t, []string{"a fake-value", "b\n" + githubToken()})))
	if got := brief(string(out)); got != `["a <known-secret>","b\n<github-token>"]` || known != "NAME" || placeholder {
		t.Fatalf("got %s, %q, %v", got, known, placeholder)
	}
	again, known, placeholder := s.Arguments(out)
	if string(again) != string(out) || known != "" || !placeholder {
		t.Fatalf("second time: got %s, %q, %v", again, known, placeholder)
	}
}

// escapeAll writes every character of text as a \u escape.
func escapeAll(text string) string {
	var out strings.Builder
	for _, unit := range utf16.Encode([]rune(text)) {
		fmt.Fprintf(&out, `\u%04x`, unit)
	}
	return out.String()
}

// expect checks that text scrubs to want as plain text, as a JSON string, in
// JSON inside JSON, and with every character escaped.
func expect(t *testing.T, s *Scrubber, text, want string) {
	t.Helper()
	if got := brief(s.Text(text)); got != want {
		t.Errorf("Text(%q)\n got %q\nwant %q", text, got, want)
		return
	}
	once, escaped := encode(t, text), `"`+escapeAll(text)+`"`
	for _, c := range []struct {
		raw   string
		depth int
	}{
		{once, 1}, {strings.ReplaceAll(once, "/", `\/`), 1}, {escaped, 1},
		{encode(t, once), 2}, {encode(t, escaped), 2}, {encode(t, encode(t, once)), 3},
	} {
		got := string(s.JSON([]byte(c.raw)))
		for range c.depth {
			if err := json.Unmarshal([]byte(got), &got); err != nil {
				t.Fatalf("JSON(%s): %v in %s", c.raw, err, got)
			}
		}
		if brief(got) != want {
			t.Errorf("JSON(%s)\n got %q\nwant %q", c.raw, brief(got), want)
			return
		}
	}
}

func TestJSONChangesOnlyWhatItMasks(t *testing.T) {
	s := build(t, Options{Known: map[string]string{"PIN": "90817263", "A": "name-of-fake", "B": `ab","cd12`, "C": "true,null", "D": `1,"",true`, "E": "fake-ключ"}})
	for _, c := range []struct{ name, raw, want string }{
		{"layout", "{ \"n\" :\t9007199254740993, \"s\":\"\\u00e9\\/ " + githubToken() + "\" }", "{ \"n\" :\t9007199254740993, \"s\":\"\\u00e9\\/ <github-token>\" }"},
		{"key", `{"` + githubToken() + `":1}`, `{"<github-token>":1}`},
		{"numbers", `[90817263,-1908172631.5e+3,7]`, `["<known-secret>","<known-secret>",7]`},
		{"only a number", `90817263`, `"<known-secret>"`},
		{"twice in a number", `[9081726390817263]`, `["<known-secret>"]`},
		{"from within an escape", `["x\name-of-fake"]`, `["x<known-secret>"]`},
		{"after a backslash", `["x\\name-of-fake"]`, `["x\\<known-secret>"]`},
		{"between values", `[true,null,"a"]`, `[true,null,"a"]`},
		{"across an empty string", `[1,"",true]`, `["<known-secret>","",true]`},
		{"another script, escaped", `"fake-` + escapeAll("ключ") + `"`, `"<known-secret>"`},
		{"two spellings", `"90817263 %39%30%38%31%37%32%36%33"`, `"<known-secret> <known-secret>"`},
		{"cut short", `["90817263`, `["<known-secret>`},
		{"across strings", `["xab","cd12y"]`, `["x<known-secret>","<known-secret>y"]`},
	} {
		if got := brief(string(s.JSON([]byte(c.raw)))); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestCleanInputIsNotCopied(t *testing.T) {
	s := knowing(t, "fake-value")
	text := "see https://example.com:8080/a@b, ghp_short and\n\"sk-learn\" <b>é</b>"
	raw := []byte(encode(t, text))
	allocs := testing.AllocsPerRun(10, func() {
		if out := s.For("tool").JSON(raw); &out[0] != &raw[0] || s.Text(text) != text {
			t.Error("clean input was copied or changed")
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations, want none", allocs)
	}
}

func TestPlaceholdersAreUniquePerSecretAndKey(t *testing.T) {
	s, other := build(t, Options{}), "ghp_"+mixed(35)+"2"
	mine := s.Text(githubToken())
	if mine == s.Text(other) || mine == build(t, Options{Key: []byte("other")}).Text(githubToken()) {
		t.Error("two secrets or two keys share a placeholder")
	}
	if got := s.Text("ghp_" + mixed(35) + escapeAll(mixed(36)[35:])); got != mine {
		t.Errorf("escaping changed the placeholder from %s to %s", mine, got)
	}
	known := build(t, Options{Known: map[string]string{"A": "fake-one", "B": "fake-two"}})
	if one, two := known.Text("fake-one"), known.Text("fake-two"); one == two || known.Text("fake-one fake-two") != one+" "+two {
		t.Error("a known value's placeholder is not its own")
	}
	if s.Text(`ftp://u:f\u00e4ke-1@h`) == s.Text(`ftp://u:f\u00f6ke-1@h`) {
		t.Error("two passwords that differ beyond ASCII share a placeholder")
	}
	noKey := Options{Key: []byte{}}
	if first, second := build(t, noKey), build(t, noKey); first.Text(other) == second.Text(other) {
		t.Error("without a key the hash can be guessed")
	}
}

func TestWrittenBackPlaceholderIsNoticed(t *testing.T) {
	s := build(t, Options{})
	placeholder := build(t, Options{Key: []byte("an earlier key")}).Text(githubToken())
	for raw, want := range map[string]bool{
		encode(t, "TOKEN="+placeholder+"\n"):                true,
		`{"` + escapeAll(placeholder) + `":1}`:              true,
		encode(t, `"`+escapeAll(placeholder)+`"`):           true,
		`"such as [REDACTED:github-token:1a2b3c4d5e6f]"`:    false,
		`"[REDACTED:github-token:1a2b3c4d5e6f7a8b]"`:        false,
		encode(t, strings.TrimSuffix(placeholder, "]")+"x"): false,
		`"[REDACTED:%s:%x] [REDACTED] [REDACTED:"`:          false,
	} {
		if out, _, got := s.Arguments([]byte(raw)); got != want || string(out) != raw {
			t.Errorf("%s: placeholder = %v, scrubbed to %s", raw, got, out)
		}
	}
}

func TestForgedPlaceholderHidesNoSecret(t *testing.T) {
	body := "fake-value:0123456789ab"
	sum := checksum([]byte(body))
	forged := encode(t, placeholderPrefix+body+string(sum[:])+"]")
	if out, known, _ := knowing(t, "fake-value").Arguments([]byte(forged)); known == "" {
		t.Errorf("got %s", out)
	}
}

func TestPlaceholdersAreNotMaskedAgain(t *testing.T) {
	s := build(t, Options{Known: map[string]string{"A": "REDACTED", "B": "github-token"}})
	once := s.Text("API_KEY=" + githubToken() + " https://u:" + githubToken() + "@h")
	if brief(once) != "API_KEY=<github-token> https://u:<github-token>@h" || s.Text(once) != once {
		t.Errorf("once: %s\ntwice: %s", once, s.Text(once))
	}
}

func TestTokenGluedToAMaskedValueIsMasked(t *testing.T) {
	expect(t, knowing(t, "fake-value"), "fake-value"+githubToken(), "<known-secret><github-token>")
}

func TestExceptionsAreNarrow(t *testing.T) {
	sample, live, npm := "AKIA"+fake("FAKE", 9)+"EXAMPLE", "AKIA"+fake("FAKE", 16), "npm_"+mixed(36)
	s := build(t, Options{
		Known:      map[string]string{"GITHUB": githubToken()},
		Exceptions: []Exception{{Value: "EXAMPLE$"}, {Kind: "github-token"}, {Kind: "npm-token", Tool: "issue_*"}},
	})
	text := strings.Join([]string{sample, live, githubToken(), npm}, " ")
	expect(t, build(t, Options{Exceptions: []Exception{{Kind: "npm-token", Tool: "*"}}}), npm, "<npm-token>")
	rest := sample + " <aws-access-key> <known-secret> "
	expect(t, s.For("issue_get"), text, rest+npm)
	for _, other := range []*Scrubber{s, s.For("read_file"), s.For("issue_get").For("read_file")} {
		expect(t, other, text, rest+"<npm-token>")
	}
}

func TestBadExceptionsAreRefused(t *testing.T) {
	for e, want := range map[Exception]string{
		{Tool: "x"}:              "set kind, value or both",
		{Kind: "github"}:         "github-token, gitlab-token",
		{Kind: knownKind}:        "unknown kind",
		{Value: "("}:             "regular expression",
		{Value: ".*"}:            "too broad",
		{Kind: "jwt", Tool: "["}: "glob",
	} {
		if _, err := New(Options{Exceptions: []Exception{e}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", e, err, want)
		}
	}
}

func TestConcurrentUse(t *testing.T) {
	s := knowing(t, "fake/value")
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() {
			pad := strings.Repeat(`\/ `, i)
			for range 50 {
				if got := brief(s.Text(pad + `fake\/value`)); got != pad+"<known-secret>" {
					t.Errorf("got %s", got)
				}
			}
		})
	}
	group.Wait()
}
