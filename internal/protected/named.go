package protected

import (
	"path/filepath"
	"strings"
)

// maxPathBytes is the longest path that a system call takes.
const maxPathBytes = 4096

// Named returns the values in a tool's arguments that look like file names, by
// their key or their shape, at any depth. It leaves out the top-level key skip.
func Named(args map[string]any, skip string) []string {
	var names []string
	for key, value := range args {
		if key != skip || skip == "" {
			names = appendNamed(names, key, value)
		}
	}
	return names
}

func appendNamed(names []string, key string, value any) []string {
	switch v := value.(type) {
	case map[string]any:
		for key, member := range v {
			names = appendNamed(names, key, member)
		}
	case []any:
		for _, element := range v {
			names = appendNamed(names, key, element)
		}
	case string:
		if name, ok := fileName(key, v); ok {
			names = append(names, name)
		}
	}
	return names
}

// fileName returns a value if its key or its shape makes it a file's name.
func fileName(key, value string) (string, bool) {
	shaped := pathShape(value)
	sure := pathKey(key)
	if !sure && !placeKey(key) && (!shaped || proseKey(key)) {
		return "", false
	}
	// A server may clean a path before it opens it, and so drop the padding.
	if len(value) > maxPathBytes || strings.Contains(value, "\n") {
		value = filepath.Clean(value)
	}
	switch {
	case strings.Trim(value, "/") == "":
		return "", false // the root of a site or a drive, more often than of this machine
	case len(value) > maxPathBytes:
		return "", false
	case !sure && strings.Contains(strings.TrimSpace(value), "\n"):
		return "", false // source code
	}
	return value, true
}

// pathKey reports whether a key holds names of files.
func pathKey(key string) bool {
	key = strings.TrimSuffix(strings.ToLower(key), "s")
	for _, suffix := range [...]string{"path", "file", "filename", "file_name", "dir", "directory", "directorie", "folder"} {
		if strings.HasSuffix(key, suffix) {
			return true
		}
	}
	return key == "cwd"
}

// placeKey reports whether a key holds the name of a file, or of something else.
func placeKey(key string) bool {
	switch strings.TrimSuffix(strings.ToLower(key), "s") {
	case "source", "destination", "src", "dst", "dest":
		return true
	}
	return false
}

// proseKey reports whether a key holds text that may mention a file without
// touching it.
func proseKey(key string) bool {
	switch strings.ToLower(key) {
	case "text", "content", "body", "message", "title", "description", "prompt", "query", "comment", "subject", "summary", "note", "reason",
		"old_string", "new_string", "oldtext", "newtext":
		return true
	}
	return false
}

func pathShape(value string) bool {
	value = strings.TrimSpace(value)
	return filepath.IsAbs(value) || strings.HasPrefix(value, "~/") || strings.HasPrefix(value, "./") ||
		strings.HasPrefix(value, "../") || isFileURL(value)
}
