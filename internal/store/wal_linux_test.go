package store

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTheLogIsSyncedThroughOneDescriptorUntilItIsReplaced(t *testing.T) {
	w := newWAL(filepath.Join(t.TempDir(), "log"))
	defer w.end()
	check(t, os.WriteFile(w.path, nil, 0o600))
	check(t, w.reach(w.mark()))
	check(t, os.Remove(w.path))
	check(t, os.WriteFile(w.path, []byte("new"), 0o600))
	check(t, w.reach(w.mark()))
	if must(w.file.Stat()).Size() == 0 {
		t.Error("the old log was synced")
	}
	check(t, w.file.Close())
	if w.reach(w.mark()) == nil {
		t.Error("a fault of the descriptor that was open went unseen")
	}
}
