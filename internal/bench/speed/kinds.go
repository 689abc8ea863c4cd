package main

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
)

// A kind is one kind of content, as it stands in an MCP result after a first
// block of text.
type kind struct {
	name             string
	opening, closing string
	piece            func([]byte, *rand.Rand) []byte
}

func kinds() []kind {
	inText := func(name string, piece func([]byte, *rand.Rand) []byte) kind {
		return kind{name, `,{"type":"text","text":"`, `"}]}`, piece}
	}
	structured := func(name string, piece func([]byte, *rand.Rand) []byte) kind {
		return kind{name, `],"structuredContent":{"rows":[`, `null]}}`, piece}
	}
	words := strings.Fields(vocabulary)
	word := func(r *rand.Rand) string { return words[r.IntN(len(words))] }
	record := func(r *rand.Rand) string {
		return fmt.Sprintf(`{"n":%d,"title":"%s %s","open":%t,"score":%.2f,"tags":["%s"]},`, r.Uint32(), word(r), word(r), r.IntN(2) == 0, r.Float64(), word(r))
	}
	return []kind{
		inText("prose", prose(words)),
		inText("escaped JSON", func(text []byte, r *rand.Rand) []byte {
			return append(text, strings.ReplaceAll(record(r), `"`, `\"`)+`\n`...)
		}),
		inText("other scripts", prose(strings.Fields("отчёт встреча счёт клиент 報告 会議 請求書 顧客 تقرير اجتماع فاتورة रिपोर्ट बैठक έκθεση 보고서 🙂"))),
		inText(`other scripts as \u escapes`, func(text []byte, r *rand.Rand) []byte { return fmt.Appendf(text, `\u%04x`, 0x4e00+r.IntN(0x5000)) }),
		inText("links and addresses", func(text []byte, r *rand.Rand) []byte {
			return fmt.Appendf(text, "https://%s.example.com/%s/%d?page=%d %s.%s@example.org ", word(r), word(r), r.Uint32(), r.IntN(99), word(r), word(r))
		}),
		inText("near-miss tokens", func(text []byte, r *rand.Rand) []byte {
			prefixes := [...]string{"ghp_", "AKIA", "sk-", "xoxb-", "eyJ", "glpat-", "sk_live_", "AIza", "npm_"}
			return fmt.Appendf(text, "%s%04X ", prefixes[r.IntN(len(prefixes))], r.IntN(1<<16))
		}),
		{"base64 image", `,{"type":"image","mimeType":"image/png","data":"`, `"}]}`, func(text []byte, r *rand.Rand) []byte {
			return base64.StdEncoding.AppendEncode(text, binary.BigEndian.AppendUint64(nil, r.Uint64())[:6])
		}},
		structured("many small records", func(text []byte, r *rand.Rand) []byte { return append(text, record(r)...) }),
		structured("file paths", func(text []byte, r *rand.Rand) []byte {
			return fmt.Appendf(text, `{"path":"/srv/%s/%s/%d.txt"},`, word(r), word(r), r.Uint32())
		}),
		structured("file paths 1,000 deep", func(text []byte, r *rand.Rand) []byte {
			return fmt.Appendf(text, `{"path":"%s/%d"},`, strings.Repeat("/a", 1000), r.Uint32())
		}),
		{"one object with many keys", `],"structuredContent":{`, `"last":0}}`, func(text []byte, r *rand.Rand) []byte {
			return fmt.Appendf(text, `"%s_%d":%d,`, word(r), len(text), r.IntN(1000))
		}},
		{"many blocks", ``, `]}`, func(text []byte, r *rand.Rand) []byte {
			return fmt.Appendf(text, `,{"type":"image","mimeType":"image/png","data":"%08x"}`, r.Uint32())
		}},
		structured("structures 50 deep", func(text []byte, r *rand.Rand) []byte {
			for range 25 {
				text = fmt.Appendf(text, `{"%s":[`, word(r))
			}
			return fmt.Appendf(text, "%d%s,", r.Uint32(), strings.Repeat("]}", 25))
		}),
	}
}

// result returns the pool's next content as a whole MCP result, and that content.
func (k kind) result(p *pool) (whole, content []byte) {
	n := p.serial.Add(1)
	content = p.cut(n)
	return fmt.Appendf(nil, `{"content":[{"type":"text","text":"Result %d"}%s%s%s`, n, k.opening, content, k.closing), content
}
