package etcdapi

import "context"

// ExpireAs does what the keeper of an epoch does once it has found a lease run out.
func (a *API) ExpireAs(ctx context.Context, epoch, id int64) error {
	c := new(countdown)
	_, _, err := commit(ctx, a.member, func(t *tx) (err error) {
		c.grant, err = t.lease(id)
		return err
	})
	(&keeper{member: a.member}).end(ctx, epoch, nil, id, c)
	return err
}
