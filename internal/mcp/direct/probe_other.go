//go:build !unix

package direct

import "net"

// Supported is false, since no connection could safely be used twice.
const Supported = false

func probe(net.Conn) func() bool { return func() bool { return false } }
