package store

import (
	"context"
	"database/sql"

	"github.com/countersign-dev/countersign/internal/ledger"
)

const selectDocs = `SELECT kind, id, scope, expires, body FROM docs`

func scanDoc(rows *sql.Rows) (*ledger.Doc, error) {
	doc := new(ledger.Doc)
	var expires sql.NullInt64
	err := rows.Scan(&doc.Kind, &doc.ID, &doc.Scope, &expires, &doc.Body)
	doc.Expires = fromMillis(expires.Int64)
	return doc, err
}

func (q querier) doc(key docKey) (*ledger.Doc, error) {
	return first(all(q, scanDoc, selectDocs+` WHERE kind = ? AND id = ?`, key.kind, key.id))
}

func (s *Store) unexpired(doc *ledger.Doc, err error) (*ledger.Doc, error) {
	if doc == nil || !doc.Expires.IsZero() && !s.Now().Before(doc.Expires) {
		return nil, err
	}
	return new(*doc), err
}

// Doc returns a document that has not expired.
func (s *Store) Doc(ctx context.Context, kind, id string) (*ledger.Doc, error) {
	return s.unexpired(s.reader(ctx).doc(docKey{kind, text(id)}))
}

func (b *batch) Doc(kind, id string) (*ledger.Doc, error) {
	key := docKey{kind, text(id)}
	doc, ok := b.docs[key]
	if !ok {
		doc, ok = b.s.cache.docs[key]
	}
	if !ok {
		var err error
		if doc, err = querier(b.query).doc(key); err != nil {
			return nil, err
		}
		b.docs[key] = doc
	}
	return b.s.unexpired(doc, nil)
}

// Docs lists documents that have not expired, the highest id first. Without a
// limit it lists them all.
func (s *Store) Docs(ctx context.Context, q ledger.DocQuery) ([]*ledger.Doc, error) {
	var f filter
	f.add(`kind = ? AND (expires IS NULL OR expires > ?)`, q.Kind, s.Now().UnixMilli())
	if !q.AnyScope {
		f.add(`scope = ?`, text(q.Scope))
	}
	f.unlessEmpty(`id < ?`, q.Before)
	if f.where += ` ORDER BY id DESC`; q.Limit > 0 {
		f.where, f.args = f.where+` LIMIT ?`, append(f.args, q.Limit)
	}
	return all(s.reader(ctx), scanDoc, selectDocs+f.where, f.args...)
}

func (b *batch) writeDoc(doc *ledger.Doc) (err error) {
	key := docKey{doc.Kind, text(doc.ID)}
	if doc.Body == nil {
		b.docs[key] = nil
		_, err = b.exec(`DELETE FROM docs WHERE kind = ? AND id = ?`, key.kind, key.id)
		return err
	}
	b.docs[key] = doc
	_, err = b.exec(`INSERT INTO docs (kind, id, scope, expires, body) VALUES (?, ?, ?, ?, ?)
		ON CONFLICT (kind, id) DO UPDATE SET scope = excluded.scope, expires = excluded.expires, body = excluded.body`,
		key.kind, key.id, text(doc.Scope), null(millis(doc.Expires)), doc.Body)
	return err
}

func (b *batch) dropExpiredDocs() error {
	_, err := b.exec(`DELETE FROM docs WHERE expires <= ?`, b.s.Now().UnixMilli())
	return err
}
