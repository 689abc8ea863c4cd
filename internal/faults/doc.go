// Package faults holds only tests. They put the built binary through kills, a
// failing store, and servers and clients that misbehave, and check that nothing
// runs twice, nothing acknowledged is lost, and it recovers by itself.
package faults
