package admin

import (
	"context"

	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/store"
)

// Accounts reads what was done and spent.
type Accounts struct {
	Store  *store.Store
	People *people.People
}

func (a Accounts) readAudit(ctx context.Context, q store.AuditQuery) (_ []store.AuditRecord, err error) {
	q.Person, err = personOf(ctx, a.People, q.Person)
	if err != nil {
		return nil, err
	}
	return a.Store.Audit(ctx, q)
}

func (a Accounts) readUsage(ctx context.Context, q store.UsageQuery) (sums []store.UsageSum, err error) {
	q.Person, err = personOf(ctx, a.People, q.Person)
	if err != nil {
		return nil, err
	}
	sums, err = a.Store.Usage(ctx, q)
	if err != nil || q.By != "person" {
		return sums, err
	}
	known, err := a.People.List(ctx)
	for i, sum := range sums {
		for _, k := range known {
			if k.Person == sum.Key {
				sums[i].Identities = append(sums[i].Identities, k.Identity)
			}
		}
	}
	return sums, err
}
