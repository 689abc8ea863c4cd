package terminal_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	"github.com/countersign-dev/countersign/internal/terminal"
)

func TestWhatATerminalWouldObeyOrHideIsShown(t *testing.T) {
	for text, want := range map[string]string{
		"café 日本語 🙂":                  "café 日本語 🙂",
		"a\x1b[2Jb\rc\nd":             `a\u001b[2Jb\u000dc\nd`,
		"pay \u202e001\u200b\u009b":   `pay \u202e001\u200b\u009b`,
		"x\U000E0041\ufe0f\u3164\xff": `x\udb40\udc41\ufe0f\u3164` + "\ufffd",
	} {
		if got := terminal.Line(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := terminal.Indent("| ", "a\nRule: none\x07\n"); got != "| a\n| Rule: none\\u0007" {
		t.Errorf("got %q", got)
	}
}

func FuzzLineKeepsTheMeaningOfJSON(f *testing.F) {
	f.Add("a\u202e\x7f\\\U000E0041\"")
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "")
		encoded, _ := json.Marshal(text)
		line := terminal.Line(string(encoded))
		var back string
		if err := json.Unmarshal([]byte(line), &back); err != nil || back != text || strings.ContainsFunc(line, unicode.IsControl) {
			t.Errorf("%q became %q: %v", text, line, err)
		}
	})
}
