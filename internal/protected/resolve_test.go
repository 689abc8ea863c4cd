//go:build unix

package protected

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// FuzzResolveNamesTheFileThatAWriteReaches holds resolve against the kernel.
func FuzzResolveNamesTheFileThatAWriteReaches(f *testing.F) {
	for _, seed := range []string{"n", "d/n", "l/n", "l/../n", "x", "y", "l/u/x", "d/./e//../u/y", "o/n", "n/n/n", "z/n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if strings.Trim(name, "delnouxyz./") != "" || strings.Count(name, "..") > 2 {
			return
		}
		root, err := filepath.EvalSymlinks(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		root += "/a/b" // which two steps up do not leave
		if err := os.MkdirAll(root+"/d/e", 0o700); err != nil {
			t.Fatal(err)
		}
		for link, target := range map[string]string{"l": "d/e", "d/u": root, "d/e/u": root, "x": "l/../n", "y": root + "/x", "o": "o", "z": "d/z"} {
			if err := os.Symlink(target, root+"/"+link); err != nil {
				t.Fatal(err)
			}
		}
		resolved := new(walker).resolve(root + "/" + name)
		if os.WriteFile(root+"/"+name, nil, 0o600) != nil {
			return
		}
		if reached, err := filepath.EvalSymlinks(root + "/" + name); err != nil || reached != resolved {
			t.Errorf("%q reached %s (%v), and was resolved to %s", name, reached, err, resolved)
		}
	})
}
