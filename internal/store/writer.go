package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
)

// A writer is the one connection on which a node writes, with its prepared
// statements. Only the goroutine that leads a batch uses it.
type writer struct {
	store      *Store
	conn       *sql.Conn
	statements map[string]*sql.Stmt
}

func (w *writer) connect(ctx context.Context) error {
	if w.conn != nil {
		return nil
	}
	conn, err := w.store.db.Conn(ctx)
	if err == nil {
		w.conn, w.statements = conn, map[string]*sql.Stmt{}
	}
	return err
}

func (w *writer) prepare(ctx context.Context, query string) (*sql.Stmt, error) {
	if stmt := w.statements[query]; stmt != nil {
		return stmt, nil
	}
	if err := w.connect(ctx); err != nil {
		return nil, err
	}
	stmt, err := w.conn.PrepareContext(ctx, w.store.dialect.rewrite(query)) // closed by disconnect
	if err == nil {
		w.statements[query] = stmt
	}
	return stmt, err
}

func (w *writer) exec(ctx context.Context, query string, args ...any) (sql.Result, error) {
	stmt, err := w.prepare(ctx, query) // closed by disconnect
	if err != nil {
		return nil, err
	}
	return stmt.ExecContext(ctx, args...)
}

func (w *writer) query(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	stmt, err := w.prepare(ctx, query) // closed by disconnect
	if err != nil {
		return nil, err
	}
	return stmt.QueryContext(ctx, args...)
}

// disconnect discards the connection, which rolls back whatever it had begun.
func (w *writer) disconnect() {
	if w.conn == nil {
		return
	}
	for _, stmt := range w.statements {
		_ = stmt.Close()
	}
	_ = w.conn.Raw(func(any) error { return driver.ErrBadConn })
	w.conn, w.statements = nil, nil
}
