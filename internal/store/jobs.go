package store

import (
	"context"
	"database/sql"
	"time"
)

// A Job is a stored schedule.
type Job struct {
	ID, Person string
	Job        []byte
}

func jobFields(j *Job) []any { return []any{&j.ID, &j.Person, &j.Job} }

// PutJob stores a job. With a zero due it is paused.
func (s *Store) PutJob(ctx context.Context, j Job, due time.Time) error {
	return s.change(ctx, `INSERT INTO jobs (id, person, due, job) VALUES (?, ?, ?, ?)
		ON CONFLICT (id) DO UPDATE SET due = excluded.due, job = excluded.job`,
		j.ID, j.Person, sql.NullInt64{Int64: due.UnixMilli(), Valid: !due.IsZero()}, j.Job)
}

// Job returns a job, or ErrNotFound.
func (s *Store) Job(ctx context.Context, id string) (Job, error) {
	return one(ctx, s, jobFields, `SELECT id, person, job FROM jobs WHERE id = ?`, id)
}

// Jobs lists a person's jobs, or everyone's for "", oldest first.
func (s *Store) Jobs(ctx context.Context, person string) ([]Job, error) {
	return all(ctx, s, jobFields, `SELECT id, person, job FROM jobs WHERE ?1 IN ('', person) ORDER BY rowid`, person)
}

// NextJob returns the job that is due first, or ErrNotFound.
func (s *Store) NextJob(ctx context.Context) (Job, error) {
	return one(ctx, s, jobFields, `SELECT id, person, job FROM jobs WHERE due IS NOT NULL ORDER BY due LIMIT 1`)
}

// DeleteJob removes a job.
func (s *Store) DeleteJob(ctx context.Context, id string) error {
	return s.change(ctx, `DELETE FROM jobs WHERE id = ?`, id)
}
