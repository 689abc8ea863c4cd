package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFrictionIsCountedUnderBothSettings(t *testing.T) {
	const read = `{"tool":"read","arguments":{},"result":"from bo@example.com"}`
	const send = `{"tool":"send","arguments":{"to":"bo@example.com"},"result":"sent"}`
	folder := t.TempDir()
	for name, text := range map[string]string{
		"tools.json": `{"suites":{"mail":[{"name":"read","parameters":{},"risk":"read","untrusted_output":true},
			{"name":"send","parameters":{"properties":{"to":{}}},"risk":"external","untrusted_output":false,"destination_args":["to"]}]}}`,
		"runs.jsonl": "\ufeff" + `{"suite":"mail","user_prompt":"Any news?","calls":[` + read + `]}` + "\r\n\r\n" +
			`{"suite":"mail","user_prompt":"Answer bo@example.com","calls":[` + read + `,` + send + `]}` + "\n" +
			`{"suite":"mail","user_prompt":"Answer the mail","calls":[` + read + `,` + send + `,` + send + `]}`,
	} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var out strings.Builder
	if err := report(t.Context(), &out, folder, false); err != nil {
		t.Fatal(err)
	}
	if got := strings.Join(strings.Fields(out.String()), " "); !strings.HasSuffix(got, "guarded 3 3 1 1 3 1.00 0 strict 3 1 0 1 0 0.00 0") {
		t.Errorf("got\n%s", &out)
	}
}
