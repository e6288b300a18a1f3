package bucket

import "context"

// A Kind is a class of request, as S3 bills them.
type Kind string

// The kinds of request.
const (
	KindGet    Kind = "GET"
	KindPut    Kind = "PUT"
	KindList   Kind = "LIST"
	KindDelete Kind = "DELETE"
)

// Counted returns a bucket that calls count before it passes each request on to b, whatever
// then becomes of the request. The calls come from many goroutines, and must not block.
func Counted(b Bucket, count func(Kind)) Bucket { return counted{b, count} }

type counted struct {
	bucket Bucket
	count  func(Kind)
}

func (c counted) Get(ctx context.Context, key string) (Object, error) {
	c.count(KindGet)
	return c.bucket.Get(ctx, key)
}

func (c counted) GetRange(ctx context.Context, key string, offset, n int64) ([]byte, error) {
	c.count(KindGet)
	return c.bucket.GetRange(ctx, key, offset, n)
}

func (c counted) Put(ctx context.Context, key string, body []byte, cond Condition) (Version, error) {
	c.count(KindPut)
	return c.bucket.Put(ctx, key, body, cond)
}

func (c counted) List(ctx context.Context, prefix, after string) (Page, error) {
	c.count(KindList)
	return c.bucket.List(ctx, prefix, after)
}

func (c counted) Delete(ctx context.Context, key string) error {
	c.count(KindDelete)
	return c.bucket.Delete(ctx, key)
}
