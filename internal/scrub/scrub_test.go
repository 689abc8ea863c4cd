package scrub

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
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
