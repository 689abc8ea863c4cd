package config

import (
	"fmt"
	"os"
)

// Files returns the files that the config was read from.
func (c *Config) Files() []string {
	if c.File == "" {
		return nil
	}
	return append([]string{c.File}, c.SecretFiles...)
}

// Stamp returns text that changes when one of the files does.
func Stamp(files ...string) (stamp string) {
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			stamp += fmt.Sprintln(info.Size(), info.ModTime().UnixNano())
		} else {
			stamp += "missing\n"
		}
	}
	return stamp
}

// Empty reports whether the file holds no settings at all.
func (c *Config) Empty() bool { return len(c.lines) == 0 }
