// Package console serves the browser console: its embedded build, sign-in, live
// updates and the dashboard's figures. The source of the build is in web/.
package console

import (
	"bytes"
	"compress/gzip"
	"embed"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
)

//go:embed dist
var dist embed.FS

// contentPolicy lets the page load only the console's own files, run no inline
// script or style, turn no string into markup, and appear in no frame.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'self'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types angular"

// contentType does not ask the system, whose table may be wrong for scripts.
func contentType(name string) string {
	switch path.Ext(name) {
	case ".html":
		return "text/html; charset=utf-8"
	case ".js":
		return "text/javascript; charset=utf-8"
	case ".css":
		return "text/css; charset=utf-8"
	case ".svg":
		return "image/svg+xml"
	}
	return "text/plain; charset=utf-8"
}

// Files serves the console's build, and its one page at the path of each of
// the app's own pages. It needs no sign-in, since the build holds no data.
func Files() http.Handler {
	var compressed sync.Map // file name to []byte, filled on first use
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := strings.TrimPrefix(r.URL.Path, "/")
		if isPage(name) {
			name = "index.html"
		}
		data, err := dist.ReadFile("dist/" + name)
		if err != nil || r.Method != http.MethodGet && r.Method != http.MethodHead {
			http.Error(w, "There is nothing here. The console is at /, and /mcp is on the agents listener.", http.StatusNotFound)
			return
		}
		h := w.Header()
		h.Set("Content-Type", contentType(name))
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Vary", "Accept-Encoding")
		if ext := path.Ext(name); ext == ".js" || ext == ".css" { // named after their content
			h.Set("Cache-Control", "max-age=31536000, immutable")
		}
		if acceptsGzip(r) {
			small, ok := compressed.Load(name)
			if !ok {
				small, _ = compressed.LoadOrStore(name, compress(data))
			}
			data = small.([]byte)
			h.Set("Content-Encoding", "gzip")
		}
		h.Set("Content-Length", strconv.Itoa(len(data)))
		_, _ = w.Write(data)
	})
}

func isPage(name string) bool {
	switch first, _, _ := strings.Cut(name, "/"); first {
	case "", "inbox", "chat", "runs", "calls", "dashboard", "audit", "tools":
		return true
	}
	return false
}

func acceptsGzip(r *http.Request) bool {
	for coding := range strings.SplitSeq(r.Header.Get("Accept-Encoding"), ",") {
		if name, weight, weighed := strings.Cut(strings.ReplaceAll(coding, " ", ""), ";q="); strings.EqualFold(name, "gzip") {
			return !weighed || strings.Trim(weight, "0.") != ""
		}
	}
	return false
}

func compress(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(data) // a Buffer takes every write
	_ = w.Close()
	return out.Bytes()
}
