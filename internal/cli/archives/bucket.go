package archives

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/hooklog/hooklog/domain"
)

const bucketScheme = "s3://"

// walkBucket visits the object with the URL's key, and those below it. It takes the
// credentials, the region and the endpoint from the AWS SDK's variables and files.
func walkBucket(ctx context.Context, location string, visit func(Object) bool) error {
	bucket, prefix, _ := strings.Cut(location[len(bucketScheme):], "/")
	if bucket == "" {
		return domain.NewError(domain.Invalid, "%s names no bucket; write s3://BUCKET/PREFIX", location)
	}
	settings, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return fmt.Errorf("load the AWS settings: %w", err)
	}
	client := s3.NewFromConfig(settings, func(o *s3.Options) {
		// S3-compatible servers expect the bucket in the path, and this region by default.
		o.UsePathStyle, o.Region = o.BaseEndpoint != nil, cmp.Or(o.Region, "us-east-1")
		o.DisableLogOutputChecksumValidationSkipped = true
	})
	directory := strings.TrimSuffix(prefix, "/") + "/"
	for pages := s3.NewListObjectsV2Paginator(client, &s3.ListObjectsV2Input{Bucket: &bucket, Prefix: &prefix}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return fmt.Errorf("list %s: %w\nCheck the bucket's name, the AWS credentials, AWS_REGION and, for another server than Amazon's, AWS_ENDPOINT_URL", location, err)
		}
		for _, entry := range page.Contents {
			key := aws.ToString(entry.Key)
			open := func(ctx context.Context) (io.ReadCloser, error) {
				object, err := client.GetObject(ctx, &s3.GetObjectInput{Bucket: &bucket, Key: &key})
				if err != nil {
					return nil, err
				}
				return object.Body, nil
			}
			isBelowPrefix := prefix == "" || strings.HasPrefix(key, directory)
			isSelected := isBelowPrefix && archiveName.MatchString(key) || !isBelowPrefix && key == prefix
			if isSelected && !visit(Object{bucketScheme + bucket + "/" + key, aws.ToInt64(entry.Size), open}) {
				return nil
			}
		}
	}
	return nil
}
