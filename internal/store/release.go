package store

import "fmt"

// Release ends this node's hold on a call, with the next transaction.
func (s *Store) Release(id string) {
	s.mu.Lock()
	s.releases = append(s.releases, callNumber(id))
	first := len(s.releases) == 1
	s.mu.Unlock()
	if first {
		// Releases that come meanwhile share this step. After a failure, housekeep tries again.
		go s.submit(&step{exec: (*batch).writeReleases}) //nolint:errcheck // see above
	}
}

func (b *batch) writeReleases() error {
	s := b.s
	s.mu.Lock()
	s.releasing, s.releases = append(s.releasing, s.releases...), s.releases[:0]
	s.mu.Unlock()
	release := `UPDATE calls SET node = NULL WHERE id = ? AND node = ?`
	if b.pipe != nil {
		release = `UPDATE calls SET node = NULL, joinable = CASE WHEN joinable NOT LIKE '` + heldMark + `%' THEN joinable END WHERE id = ? AND node = ?`
	}
	for _, id := range s.releasing {
		if _, err := b.exec(release, id, s.Node()); err != nil {
			return fmt.Errorf("release a call: %w", err)
		}
	}
	b.released = true
	return nil
}
