package bucket

import "context"

type urgentKey struct{}

// Urgent marks the requests under the returned context as those on which a node's lease depends. They go ahead of all others.
func Urgent(ctx context.Context) context.Context { return context.WithValue(ctx, urgentKey{}, true) }

// IsUrgent reports whether ctx comes from Urgent.
func IsUrgent(ctx context.Context) bool { return ctx.Value(urgentKey{}) != nil }
