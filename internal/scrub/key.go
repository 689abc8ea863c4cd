package scrub

import "bytes"

// minKeyLine is the least length of a full line of key data. Shorter runs of
// letters are words, as in text that only talks about keys.
const minKeyLine = 16

// privateKey finds the armoured block that has "PRIVATE KEY" at text[at:after].
// Either end of the block may be cut off.
func (m *matcher) privateKey(at, after int) (start, end int) {
	text := m.text
	if hasAt(text, after, " BLOCK") {
		after += len(" BLOCK")
	}
	if after = dashesEnd(text, after); after == 0 || at < m.keyEnd {
		return 0, 0
	}
	from := max(at-32, 0)
	if n := bytes.LastIndex(text[from:at], []byte("-BEGIN ")); n >= 0 {
		start, end = dash.start(text, from+n, 4), keyBodyEnd(text, after)
	} else if n := bytes.LastIndex(text[from:at], []byte("-END ")); n >= 0 {
		footer := dash.start(text, from+n, 4)
		if start = keyBodyStart(text[:footer], m.keyEnd); start < footer {
			end = after
		}
	}
	m.keyEnd = max(m.keyEnd, end)
	return start, end
}

func dashesEnd(text []byte, i int) int {
	if !hasAt(text, i, "-----") {
		return 0
	}
	return i + len("-----")
}

// keyBodyEnd returns the end of the key whose header ends at i, or 0 if no key
// data follows. What lies between lines of data may be anything short: quotes
// and commas in source code, line numbers, the marks of a diff or a comment.
func keyBodyEnd(text []byte, header int) (end int) {
	const firstGap, laterGap = 256, 96 // the first has room for headers such as DEK-Info
	limit, whole := header+firstGap, true
	for i := header; i < min(limit, len(text)); {
		if hasAt(text, i, "-----BEGIN ") {
			break
		}
		if footer := footerEnd(text, i); footer > 0 {
			if end > 0 || smallBody(text[header:i]) {
				return footer
			}
			break
		}
		start, n := i, 0
		c, next := char(text, i)
		for ; (base64Std | equals).has(c); c, next = char(text, i) {
			i, n = next, n+1
		}
		switch {
		case n == 0:
			i = next
		case n >= minKeyLine && (skipBreak(text, max(header, end)) == start || (end > 0 || n >= 40) && keyData(text[start:i])):
			end, limit, whole = i, i+laterGap, true
		case end > 0 && whole && c != ' ' && skipBreak(text, end) == start:
			end, whole = i, false // the last line, or one that was cut
		}
	}
	return end
}

// footerEnd returns the end of a key's last line if that starts at i, or else 0.
func footerEnd(text []byte, i int) int {
	if !hasAt(text, i, "-----END ") {
		return 0
	}
	text = text[:min(i+64, len(text))]
	return dash.end(text, len(text)-len(bytes.TrimLeft(text[i+len("-----"):], "ABCDEFGHIJKLMNOPQRSTUVWXYZ ")))
}

// smallBody reports whether what stands between a header and a footer may be a
// key, though no line of it is full, rather than code or prose that names both.
func smallBody(body []byte) bool {
	c, _ := char(body, 0)
	return (c == '\n' || c == '\r') && quote.count(body) == 0 && alnum.count(body) >= 8 && !containsFold(body, "...", "xxxx") && !standIn(bytes.TrimSpace(body))
}

// keyData tells a line of base64 from a long name or path.
func keyData(line []byte) bool {
	return len(line) >= 60 || looksRandom(line) || upper.count(line)*2 >= len(line)
}

// keyBodyStart returns where the lines of key data start with which text ends,
// looking back no further than first. It is len(text) if there are none.
func keyBodyStart(text []byte, first int) int {
	start := len(text)
	for i, lines := len(text), 0; i > first; lines++ {
		end := skipBreakBack(text, i)
		i = (base64Std | equals).start(text, end, end-first)
		if i < end && hasAt(text, i-1, `\`) {
			i++ // the letter belongs to an escape
		}
		switch line := text[i:end]; {
		case len(line) >= minKeyLine && keyData(line):
			start = i
		case lines > 1 || len(line) == 0: // a short last line and a checksum may come first
			return start
		}
	}
	return start
}

// puttyKey finds the lines that follow "Private-Lines: " in a PuTTY key file.
func (m *matcher) puttyKey(after int) (start, end int) {
	count := m.runEnd(digit, after)
	if count == after || after < m.keyEnd {
		return 0, 0
	}
	start = skipBreak(m.text, count)
	end = keyBodyEnd(m.text, start)
	m.keyEnd = max(m.keyEnd, end)
	return start, end
}
