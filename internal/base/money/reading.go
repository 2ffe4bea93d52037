package money

import "context"

// A Reading is what a call has reported that it used.
type Reading struct{ Use Use }

type readingKey struct{}

// Metered returns a context for one call, whose signature has no room for what it used.
func Metered(ctx context.Context) (context.Context, *Reading) {
	reading := &Reading{}
	return context.WithValue(ctx, readingKey{}, reading), reading
}

// Report tells the caller of a [Metered] call what it used.
func Report(ctx context.Context, u Use) {
	if reading, ok := ctx.Value(readingKey{}).(*Reading); ok {
		reading.Use = u
	}
}
