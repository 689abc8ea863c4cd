package store

import (
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// lenient keeps what tools wrote though it is not strict JSON, with invalid UTF-8
// replaced. A row's body also leaves out its many zero fields, since only the
// store reads it.
var (
	lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	sparse  = json.JoinOptions(lenient, json.OmitZeroStructFields(true))
)

func marshal(value any) ([]byte, error) { return json.Marshal(value, lenient) }

func marshalRow(value any) ([]byte, error) { return json.Marshal(value, sparse) }

func unmarshal(body []byte, value any) error { return json.Unmarshal(body, value, lenient) }

// text makes s fit a text column of any database. One value that a database
// refused would fail every step of its batch.
func text(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}

// null returns value, or SQL's null in place of the zero value.
func null[T comparable](value T) any {
	var zero T
	if value == zero {
		return nil
	}
	return value
}

func nullBytes(value []byte) any {
	if len(value) == 0 {
		return nil
	}
	return value
}

func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	// Rounded up, so that what is due by the column is due by the clock.
	return t.Add(time.Millisecond - 1).UnixMilli()
}

func fromMillis(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}
