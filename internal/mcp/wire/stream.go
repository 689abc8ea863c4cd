package wire

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// ErrTooLarge reports a message over its size limit.
var ErrTooLarge = errors.New("the message is too large")

func tooLarge(limit int) error { return fmt.Errorf("%w: the limit is %d MiB", ErrTooLarge, limit>>20) }

// ReadBody reads an HTTP body of at most limit bytes. Length is its
// Content-Length, or negative if it has none.
func ReadBody(body io.Reader, length int64, limit int) ([]byte, error) {
	if length > int64(limit) {
		return nil, tooLarge(limit)
	}
	if length >= 0 {
		data := make([]byte, length)
		_, err := io.ReadFull(body, data)
		return data, err
	}
	data, err := io.ReadAll(io.LimitReader(body, int64(limit)+1))
	if len(data) > limit {
		return nil, tooLarge(limit)
	}
	return data, err
}

// ReadLine returns the next line without its ending, in memory of its own. A
// line longer than limit is skipped and reported as [ErrTooLarge].
func ReadLine(r *bufio.Reader, limit int) ([]byte, error) {
	var parts [][]byte
	for size := 0; ; {
		part, err := r.ReadSlice('\n')
		size += len(part)
		full := errors.Is(err, bufio.ErrBufferFull)
		switch {
		case full && size <= limit:
			parts = append(parts, bytes.Clone(part))
		case full:
			parts = nil
		case err != nil && (size == 0 || !errors.Is(err, io.EOF)):
			return nil, err
		case size > limit:
			return nil, tooLarge(limit)
		default:
			return bytes.TrimRight(bytes.Join(append(parts, part), nil), "\r\n"), nil
		}
	}
}

// IsStream reports whether a response's body is a stream of events.
func IsStream(h http.Header) bool {
	return strings.HasPrefix(strings.ToLower(h.Get("Content-Type")), "text/event-stream")
}

// Events reads server-sent events.
type Events struct {
	// LastID and Retry are where and how soon the server asks to be resumed.
	LastID string
	Retry  time.Duration
	r      *bufio.Reader
}

// NewEvents returns a reader of the events in body.
func NewEvents(body io.Reader) *Events { return &Events{r: bufio.NewReader(body)} }

// Next returns the data of the next event that has any.
func (e *Events) Next() ([]byte, error) {
	var data []byte
	for id := e.LastID; ; {
		line, err := ReadLine(e.r, MaxResult)
		if err != nil {
			return nil, err
		}
		if len(line) == 0 {
			// Only now: resuming after an event that was cut off would lose it.
			if e.LastID = id; len(bytes.TrimSpace(data)) > 0 {
				return data, nil
			}
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "data":
			if len(data) == 0 {
				data = value
			} else if data = append(append(data, '\n'), value...); len(data) > MaxResult {
				return nil, tooLarge(MaxResult)
			}
		case "id":
			id = string(value)
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 32); err == nil {
				e.Retry = time.Duration(ms) * time.Millisecond
			}
		}
	}
}
