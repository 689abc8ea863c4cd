//go:build !linux

package bridge

import "io"

// whenUnread does nothing here: only a write shows that the reader has gone.
func whenUnread(io.Writer, func()) {}
