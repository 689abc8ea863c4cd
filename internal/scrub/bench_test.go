package scrub

import (
	"encoding/base64"
	"fmt"
	gobuild "go/build"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func goFile(b *testing.B, name string) string {
	b.Helper()
	data, err := os.ReadFile(filepath.Join(gobuild.Default.GOROOT, "src", name))
	if err != nil {
		b.Fatal(err)
	}
	return string(data)
}

// BenchmarkJSON scans one JSON string. Linear cost shows as the same speed at each size.
func BenchmarkJSON(b *testing.B) {
	quoted := func(text string) string {
		raw := encode(b, text)
		return raw[1 : len(raw)-1]
	}
	source := goFile(b, "net/http/server.go")
	s := build(b, Options{Known: map[string]string{"A": mixed(40), "B": "cst_" + fake("FAKE2", 26), "C": "fake8chr"}})
	for _, input := range []struct{ name, unit string }{
		{"source", quoted(source)},
		{"prose", quoted(goFile(b, "cmd/go/alldocs.go"))},
		{"nested", quoted(quoted(source))},
		{"cyrillic", "Съешь же ещё этих мягких французских булок. "},
		{"escaped-chinese", escapeAll("敏捷的棕色狐狸跳过了懒狗")},
		{"base64", base64.StdEncoding.EncodeToString(noise(3 << 16))},
		{"links", "see https://example.com:8443/docs/page?id=7 and "},
		{"escaped-links", `see https:\/\/example.com\/docs\/page?id=7 and `},
		{"escaped-ascii", escapeAll("plain words ")},
		{"backslashes", `\\`},
		{"near-tokens", "ghp_" + mixed(20) + " AKIAFAKE sk-abc eyJhbGciOiJub25lIn0 xoxb-1 "},
		{"anchor-run", "eyJ-sk-ant_"},
		{"assignments", "TOKEN="},
		{"named-run", "SessionToken="},
		{"colons", "a://b:"},
		{"fields", ";Pwd="},
		{"key-headers", "-----BEGIN PRIVATE KEY----- "},
		{"tokens", githubToken() + " "},
	} {
		for _, size := range []int{200, 64 << 10, 10 << 20} {
			b.Run(fmt.Sprintf("%s/%d", input.name, size), func(b *testing.B) {
				text := strings.Repeat(input.unit, size/len(input.unit)+1)
				if len(input.unit) > size {
					text = strings.TrimRight(text[:size], `\`)
				}
				measure(b, s, []byte(`"`+text+`"`))
			})
		}
	}
	b.Run("source/5000-known", func(b *testing.B) {
		measure(b, build(b, Options{Known: manyValues(5000)}), []byte(encode(b, source)))
	})
}

func measure(b *testing.B, s *Scrubber, raw []byte) {
	b.Helper()
	s.JSON(raw)
	b.SetBytes(int64(len(raw)))
	b.ReportAllocs()
	for b.Loop() {
		s.JSON(raw)
	}
}

func BenchmarkFirstUse(b *testing.B) {
	for _, n := range []int{10, 5000} {
		b.Run(fmt.Sprint(n, "-known"), func(b *testing.B) {
			known := manyValues(n)
			b.ReportAllocs()
			for b.Loop() {
				build(b, Options{Known: known}).Text("")
			}
		})
	}
}
