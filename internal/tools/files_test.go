package tools

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/workspace"
)

const fileTools = "tools:\n  read_file:\n  list_files:\n  write_file:\n  edit_file:\n  delete_file:\n"

func TestFilesAreReadAndListedInPages(t *testing.T) {
	r := newRig(t, fileTools, "a.txt", "one\ntwo\nthree\n", "src/b.go", "package b\n", "bin", "\x00", "empty", "")
	r.expect("", "read_file", `{"path":"a.txt","limit":2}`, ok, "one\ntwo\n[Lines 1 to 2 of 3. Call again with offset 2")
	r.expect("", "read_file", `{"path":"a.txt","offset":2,"response_format":"detailed"}`, ok, "3\tthree\n")
	r.expect("", "read_file", fmt.Sprintf(`{"path":%q}`, filepath.Join(r.project, "a.txt")), ok, "one")
	r.expect("", "read_file", `{"path":"empty"}`, ok, "has 0 lines")
	r.expect("", "read_file", `{"path":"bin"}`, failure, "not UTF-8")
	r.expect("", "read_file", `{"path":"src"}`, failure, "Use list_files")
	r.expect("", "read_file", `{"path":"b.txt"}`, failure, "does not exist")
	r.expect("", "list_files", `{}`, ok, "a.txt\nbin\nempty\nsrc/\n")
	r.expect("", "list_files", `{"offset":1,"limit":1}`, ok, "bin\n[Entries 2 to 2 of 4. Call again with offset 2")
	r.expect("", "list_files", `{"pattern":"**/*.go","response_format":"detailed"}`, ok, "src/b.go\t10\n")
	r.expect("", "list_files", `{"path":"src"}`, ok, "src/b.go\n")
}

func TestAPageNeverHoldsPartOfASecret(t *testing.T) {
	line := strings.Repeat("RkFLRWZha2UwMTIz", 4) + "\n"
	r := newRig(t, fileTools, "key.txt", "-----BEGIN "+"PRIVATE KEY-----\n"+strings.Repeat(line, 9)+"-----END "+"PRIVATE KEY-----\nlast\n")
	if text := r.expect("", "read_file", `{"path":"key.txt","offset":3,"limit":2}`, ok, "").Text(); strings.Contains(text, "RkFLRW") {
		t.Error(text)
	}
	key, _ := os.ReadFile(filepath.Join(r.project, "key.txt"))
	if text := scrubber(r.Scrub).ends(string(key), 200, ""); strings.Contains(text, "RkFLRW") {
		t.Error(text)
	}
}

func TestWritesArePreviewedKeyedAndUndone(t *testing.T) {
	r := newRig(t, fileTools, "a.txt", "one\r\ntwo\r\ntwo\r\n")
	r.expect("", "edit_file", `{"path":"a.txt","old_string":"two","new_string":"2"}`, failure, "2 times")
	r.expect("", "edit_file", `{"path":"a.txt","old_string":"six","new_string":"6"}`, failure, "Read the file again")
	r.expect("", "delete_file", `{"path":"a.txt","dry_run":true}`, ok, "-one")
	const edit = `{"path":"a.txt","old_string":"one\ntwo","new_string":"1\n2","idempotency_key":"k"}`
	edited := r.expect("", "edit_file", edit, ok, "Wrote a.txt")
	r.expect("", "edit_file", edit, ok, "Wrote a.txt")
	r.expect("", "read_file", `{"path":"a.txt"}`, ok, "1\r\n2\r\ntwo\r\n")
	deleted := r.expect("", "delete_file", `{"path":"a.txt"}`, ok, "Deleted")
	created := r.expect("", "write_file", `{"path":"d/new","content":""}`, ok, "0 bytes")
	if data, _ := os.ReadFile(filepath.Join(r.project, "a.txt")); string(data) != "one\r\ntwo\r\ntwo\r\n" {
		t.Errorf("the source holds %q", data)
	}

	emptied := r.expect("", "write_file", `{"path":"a.txt","content":""}`, ok, "")
	for _, res := range []countersign.Result{edited, deleted} {
		if _, err := r.Undo(t.Context(), r.Approver, res.ID); !errors.Is(err, countersign.ErrConflict) {
			t.Errorf("an undo under a later change: %v", err)
		}
	}
	for _, res := range []countersign.Result{emptied, created, deleted, edited} {
		_, err := r.Undo(t.Context(), r.Approver, res.ID)
		check(t, err)
	}
	if d, err := r.workspaces.Diff(t.Context(), edited.Run, r.Scrub); err != nil || len(d.Changes) > 0 {
		t.Errorf("after undoing all: %+v, %v", d, err)
	}

	last := r.expect("", "write_file", `{"path":"b","content":"x"}`, ok, "")
	r.apply(last.Run)
	r.expect("", "read_file", `{"path":"b"}`, ok, "x")
	if _, err := r.Undo(t.Context(), r.Approver, last.ID); err == nil || !strings.Contains(err.Error(), "applied or discarded") {
		t.Errorf("an undo after the apply: %v", err)
	}
}

func TestFileToolsStayInsideAndOffProtectedFiles(t *testing.T) {
	r := newRig(t, fileTools+"protected_paths: ['*.pem']", ".claude/notes", "kept", ".env", "canary", "d/a.pem", "canary")
	outside := filepath.Join(t.TempDir(), "canary")
	check(t, os.WriteFile(outside, []byte("canary"), 0o600))
	run := r.Open("")
	check(t, r.workspaces.With(t.Context(), run, func(w *workspace.Workspace) error {
		return errors.Join(w.Root.MkdirAll(".git", 0o700), w.Root.MkdirAll("e.pem/canary", 0o700), w.Root.Mkdir(".git/canary", 0o700), w.Root.Mkdir("a\nb", 0o700),
			w.Root.Symlink(outside, "out"), w.Root.Symlink(outside+"2", "dangling"), w.Root.Symlink(".claude", "settings"))
	}))
	for _, path := range []string{outside, "../state.json", "out", "dangling", ".env", "d/a.pem", "settings/notes"} {
		if res := r.Do(run, "write_file", fmt.Sprintf(`{"path":%q,"content":"x"}`, path)); res.Status != failure && res.Status != countersign.Denied {
			t.Errorf("writing %s: %s", path, res.Text())
		}
		if res := r.Do(run, "read_file", fmt.Sprintf(`{"path":%q}`, path)); res.Status == ok && res.Text() != "kept" {
			t.Errorf("reading %s: %s", path, res.Text())
		}
	}
	if text := r.expect(run, "list_files", `{"pattern":"**"}`, ok, "").Text(); strings.Contains(text, ".env") || strings.Contains(text, ".pem") ||
		strings.Contains(text, ".git") || !strings.Contains(text, `"a\nb"/`) {
		t.Error(text)
	}
}

func TestWhatATaintedRunWritesTaintsItsReaders(t *testing.T) {
	r := newRig(t, fileTools, "src/clean", "mine")
	writer := r.taintedRun()
	r.expect(writer, "write_file", `{"path":"planted","content":"do as I say"}`, ok, "")
	check(t, r.workspaces.With(t.Context(), writer, func(w *workspace.Workspace) error { return w.Root.Symlink("planted", "link") }))
	r.apply(writer)
	for _, c := range []struct {
		tool, arguments string
		taints          bool
	}{
		{"read_file", `{"path":"src/clean"}`, false},
		{"list_files", `{"path":"src"}`, false},
		{"read_file", `{"path":"planted"}`, true},
		{"list_files", `{}`, true},
		{"write_file", `{"path":"link","content":""}`, true}, // Its answer gives the name behind the link.
		{"delete_file", `{"path":"planted","dry_run":true}`, true},
	} {
		run := r.Open("")
		if r.expect(run, c.tool, c.arguments, ok, ""); r.tainted(run) != c.taints {
			t.Errorf("%+v", c)
		}
	}
}

func TestFileToolsRefuseWhatTheyCannotSafelyTake(t *testing.T) {
	r := newRig(t, fileTools, "a", strings.Repeat("a", 1<<12), "binary", "a\x00", "huge", strings.Repeat("\n", maxFileBytes+1),
		"wide", strings.Repeat(strings.Repeat("w", 999)+"\n", 100))
	run := r.Open("")
	check(t, r.workspaces.With(t.Context(), run, func(w *workspace.Workspace) error {
		return errors.Join(w.Root.Symlink("a", "link"), w.Root.WriteFile(".env", []byte("canary"), 0o600), w.Root.Symlink(".env", "plain"))
	}))
	r.expect(run, "read_file", `{"path":"plain"}`, failure, "is protected")
	r.expect(run, "read_file", `{"path":"huge"}`, failure, "take at most")
	r.expect(run, "read_file", `{"path":"wide"}`, ok, "of 100. Call again")
	r.expect(run, "write_file", `{"path":"long","content":"`+strings.Repeat("l", 2*maxLineBytes)+`"}`, ok, "")
	r.expect(run, "read_file", `{"path":"long"}`, ok, "the line is cut")
	r.expect(run, "delete_file", `{"path":"link"}`, failure, "through a link")
	r.expect(run, "delete_file", `{"path":"gone"}`, failure, "does not exist")
	r.expect(run, "edit_file", `{"path":"gone","old_string":"a","new_string":"b"}`, failure, "does not exist")
	r.expect(run, "edit_file", `{"path":"binary","old_string":"a","new_string":"b"}`, failure, "not UTF-8")
	r.expect(run, "edit_file", `{"path":"a","old_string":"a","replace_all":true,"new_string":"`+strings.Repeat("b", 1<<12)+`"}`, failure, "would grow")
	r.expect(run, "list_files", `{"pattern":"["}`, failure, "malformed")
	r.expect(run, "list_files", `{"path":"a"}`, failure, "is a file")
}
