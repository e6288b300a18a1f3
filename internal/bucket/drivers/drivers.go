// Package drivers starts the driver that a location asks for. It alone imports all of
// them, so a package that needs only the interface does not depend on the AWS SDK.
package drivers

import (
	"context"
	"errors"
	"os"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/dir"
	"github.com/picketdb/picket/internal/bucket/disk"
	"github.com/picketdb/picket/internal/bucket/s3"
)

// Open starts a driver. With create set, it makes a directory that is missing, but never a bucket.
func Open(ctx context.Context, l bucket.Location, create bool) (bucket.Driver, error) {
	switch {
	case l.InMemory():
		return new(bucket.Memory), nil
	case l.IsDirectory():
		return dir.Open(disk.OS(), l.Path(), create)
	}
	return s3.Open(ctx, l.Bucket(), l.Path())
}

// Destroy deletes everything at a location.
func Destroy(ctx context.Context, l bucket.Location) error {
	if l.IsDirectory() {
		return os.RemoveAll(l.Path())
	}
	driver, err := Open(ctx, l, false)
	if err != nil {
		return err
	}
	err = bucket.NewClient(driver).DeleteIf(ctx, "", func(bucket.Entry) bool { return true })
	return errors.Join(err, driver.Close())
}
