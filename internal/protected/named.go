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
		// A server may clean a path that is too long before it opens it.
		if v != "" && (pathKey(key) || len(v) <= maxPathBytes && !proseKey(key) && pathShape(v)) {
			if len(v) > maxPathBytes {
				v = filepath.Clean(v)
			}
			if len(v) <= maxPathBytes {
				names = append(names, v)
			}
		}
	}
	return names
}

func pathKey(key string) bool {
	key = strings.TrimSuffix(strings.ToLower(key), "s")
	for _, suffix := range [...]string{"path", "file", "filename", "file_name", "dir", "directory", "directorie", "folder"} {
		if strings.HasSuffix(key, suffix) {
			return true
		}
	}
	return key == "source" || key == "destination" || key == "src" || key == "dst" || key == "dest" || key == "cwd"
}

// proseKey reports whether a key holds text that may mention a file without
// touching it.
func proseKey(key string) bool {
	switch strings.ToLower(key) {
	case "text", "content", "body", "message", "title", "description", "prompt", "old_string", "new_string", "oldtext", "newtext":
		return true
	}
	return false
}

func pathShape(value string) bool {
	return (filepath.IsAbs(value) || strings.HasPrefix(value, "~/") || strings.HasPrefix(value, "./") ||
		strings.HasPrefix(value, "../") || isFileURL(value)) && !strings.Contains(value, "\n")
}
