package state

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAFileThatCannotReachTheDiskReplacesNothingAndLeavesNothing(t *testing.T) {
	path, full := filepath.Join(t.TempDir(), "key"), errors.New("the disk is full")
	for _, text := range []string{"first", "second"} {
		if err := WriteFile(path, []byte(text)); err != nil {
			t.Fatal(err)
		}
	}
	if err := replace(path, []byte("third"), func(*os.File) error { return full }); !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
	data, _ := os.ReadFile(path)
	if left, _ := os.ReadDir(filepath.Dir(path)); string(data) != "second" || len(left) != 1 {
		t.Errorf("the file holds %q, among %v", data, left)
	}
}
