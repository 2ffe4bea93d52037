package store

import (
	"context"
	"encoding/json"

	"github.com/parley/parley/internal/base/secret"
)

// A Vault keeps values of one kind encrypted, each under an owner and a name.
type Vault[T any] struct {
	Store *Store
	Box   *secret.Box
	Kind  string
}

// A VaultKey names a value.
type VaultKey struct{ Owner, Name string }

// The owner is not part of the label, since linking people changes it.
func (v Vault[T]) label(k VaultKey) string { return v.Kind + "/" + k.Name }

// Put stores a value.
func (v Vault[T]) Put(ctx context.Context, k VaultKey, value T) error {
	plain, err := json.Marshal(value)
	if err != nil {
		return err
	}
	sealed, err := v.Box.Seal(v.label(k), plain)
	if err != nil {
		return err
	}
	return v.Store.change(ctx, `INSERT INTO sealed VALUES (?, ?, ?, ?) ON CONFLICT (kind, owner, name) DO UPDATE SET value = excluded.value`,
		v.Kind, k.Owner, k.Name, sealed)
}

// Get returns a value, or ErrNotFound.
func (v Vault[T]) Get(ctx context.Context, k VaultKey) (value T, err error) {
	data, err := one(ctx, v.Store, column[[]byte], `SELECT value FROM sealed WHERE kind = ? AND owner = ? AND name = ?`, v.Kind, k.Owner, k.Name)
	if err == nil {
		data, err = v.Box.Open(v.label(k), data)
	}
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	return value, err
}

// Delete removes a value, if there is one.
func (v Vault[T]) Delete(ctx context.Context, k VaultKey) error {
	return v.Store.writer.do(ctx, func(t *tx) {
		t.exec(`DELETE FROM sealed WHERE kind = ? AND owner = ? AND name = ?`, v.Kind, k.Owner, k.Name)
	})
}

// Keys lists the values.
func (v Vault[T]) Keys(ctx context.Context) ([]VaultKey, error) {
	return all(ctx, v.Store, func(k *VaultKey) []any { return []any{&k.Owner, &k.Name} },
		`SELECT owner, name FROM sealed WHERE kind = ? ORDER BY owner, name`, v.Kind)
}

// SealedOf names what is kept encrypted for an owner, as "kind name".
func (s *Store) SealedOf(ctx context.Context, owner string) ([]string, error) {
	return all(ctx, s, column[string], `SELECT kind || ' ' || name FROM sealed WHERE owner = ? ORDER BY 1`, owner)
}
