package main

import (
	"bytes"
	"encoding/json"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/e2e"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == childFlag {
		main()
		return
	}
	os.Exit(m.Run())
}

// One row of each section, with no claim about its figures.
func TestTheBenchmarkRunsAgainstTheBinary(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the benchmark needs Linux")
	}
	rows := []string{"writes synced", "memory when idle", "listing tools", "prose, 200 B", "loop, a chat with one call", "inbox, an empty tab"}
	var out strings.Builder
	err := run(t.Context(), []string{
		"-binary", e2e.Binary(t), "-sections", "gateway,footprint,flat,inputs,parts,console",
		"-rows", strings.Join(rows, "|"), "-rounds", "1", "-duration", "20ms", "-records", "1000",
	}, &out)
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range rows {
		if !strings.Contains(out.String(), "\n| "+row) {
			t.Errorf("there is no row for %q in:\n%s", row, &out)
		}
	}
}

func TestPayloadsAreJSONAndDifferByCallAndSeed(t *testing.T) {
	for _, k := range kinds() {
		one, other := newPool(1, 5000, k.piece), newPool(2, 5000, k.piece)
		whole, first := k.result(one)
		_, second := k.result(one)
		_, reseeded := k.result(other)
		if !json.Valid(whole) || bytes.Equal(first, second) || bytes.Equal(first, reseeded) {
			t.Errorf("%s is not JSON, or repeats itself: %.200s", k.name, whole)
		}
	}
}

func TestAWrongAnswerFailsTheRun(t *testing.T) {
	sent := "7 a text that is longer than the part by which it is found"
	for reply, good := range map[string]bool{
		"<untrusted-1> " + sent:      true,
		sent:                         false,
		"<untrusted-1> " + sent[:40]: false,
		"Nothing ran.":               false,
	} {
		if err := check([]byte(reply), []byte(sent), true); (err == nil) != good {
			t.Errorf("%q: %v", reply, err)
		}
	}
}
