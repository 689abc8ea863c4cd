package state

import (
	"errors"
	"os"
	"path/filepath"
)

// WriteFile replaces a file in one step, readable by its owner only. It is on
// disk when WriteFile returns, and a loss of power leaves the old or the new whole.
func WriteFile(path string, data []byte) error {
	if err := replace(path, data, (*os.File).Sync); err != nil {
		return err
	}
	// Windows and some network file systems cannot sync a folder.
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		_, _ = folder.Sync(), folder.Close()
	}
	return nil
}

// WriteFile is [WriteFile] for a file in the folder.
func (d Dir) WriteFile(name string, data []byte) error { return WriteFile(d.Path(name), data) }

// signal writes a file that matters only to live processes, and so waits for no disk.
func (d Dir) signal(name string, data []byte) error {
	return replace(d.Path(name), data, func(*os.File) error { return nil })
}

func replace(path string, data []byte, settle func(*os.File) error) error {
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, settle(f), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}
