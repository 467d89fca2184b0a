package destination

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/hooklog/hooklog/domain"
)

// Only the SDK's signer is used. Its clients and credential chain, which read the
// node's environment and instance metadata, are not linked.

var (
	awsKeyIDField     = Field{Key: "access_key_id", Label: "Access key ID", Required: true, maxBytes: 128, Help: "the id of an access key that may write there"}
	awsSecretKeyField = Field{Key: "secret_access_key", Label: "Secret access key", Required: true, Secret: true, Help: "that key's secret"}
	awsRegionField    = Field{Key: "region", Label: "Region", maxBytes: 64, Help: "the region, such as eu-west-1, or nothing if an AWS url names it or the server has none"}

	awsRegionName = regexp.MustCompile(`^[\w-]+$`)
	// awsRegionalHost's group is the region.
	awsRegionalHost = regexp.MustCompile(`\.([a-z]{2,4}(?:-[a-z]+)+-\d+)\.(?:vpce\.)?(?:amazonaws\.com(?:\.cn)?|api\.aws)$`)

	// awsHeaderNames are the headers that signing adds.
	awsHeaderNames = []string{"Authorization", "X-Amz-Date", "X-Amz-Content-Sha256"}
)

// awsDefaultRegion is the region that S3-compatible servers expect by default.
const awsDefaultRegion = "us-east-1"

// awsConfig holds the settings that s3 and sqs share.
type awsConfig struct {
	Region          string `json:"region"`
	AccessKeyID     string `json:"access_key_id"`
	SecretAccessKey string `json:"secret_access_key"`
}

// awsSigner signs requests with Signature Version 4.
type awsSigner struct {
	signer          *v4.Signer
	credentials     aws.Credentials
	service, region string
}

// newSigner takes the region from host if config.region is empty.
func (c awsConfig) newSigner(service, host string) (awsSigner, error) {
	region := c.Region
	if match := awsRegionalHost.FindStringSubmatch(host); match != nil {
		if region != "" && region != match[1] {
			return awsSigner{}, domain.InvalidField("config.region", "differs from the region in the url, %s; change one of them", match[1])
		}
		region = match[1]
	} else if region == "" {
		region = awsDefaultRegion
	}
	if !awsRegionName.MatchString(region) {
		return awsSigner{}, awsRegionField.newError("is not a region's name")
	}
	return awsSigner{
		signer:      v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true }),
		credentials: aws.Credentials{AccessKeyID: c.AccessKeyID, SecretAccessKey: c.SecretAccessKey}, service: service, region: region,
	}, nil
}

// sign returns headers with those of the signature appended. The path of target must be escaped.
func (s awsSigner) sign(method string, target *url.URL, headers domain.Headers, body []byte, now time.Time) domain.Headers {
	sum := sha256.Sum256(body)
	bodyHash := hex.EncodeToString(sum[:])
	request := &http.Request{Method: method, URL: new(*target), Header: http.Header{"X-Amz-Content-Sha256": {bodyHash}}}
	for _, h := range headers {
		request.Header.Add(h.Name, h.Value)
	}
	if err := s.signer.SignHTTP(context.Background(), s.credentials, request, bodyHash, s.service, s.region, now); err != nil {
		panic(err) // static credentials always sign
	}
	headers = slices.Clip(headers)
	for _, name := range awsHeaderNames {
		headers = append(headers, domain.Header{Name: name, Value: request.Header.Get(name)})
	}
	return headers
}

// awsErrorCode matches a code that is safe to show in the delivery log.
var awsErrorCode = regexp.MustCompile(`^(?:[A-Z]+[a-z]+\.?){1,10}$`)

// describeAWSError returns the hint for an error code of S3 or SQS.
func describeAWSError(code string) string {
	if !awsErrorCode.MatchString(code) {
		return ""
	}
	switch code {
	case "InvalidAccessKeyId", "InvalidClientTokenId", "UnrecognizedClientException", "SignatureDoesNotMatch", "InvalidSignatureException":
		return code + "; check config.access_key_id and config.secret_access_key"
	case "AccessDenied", "AccessDeniedException":
		return code + "; the key needs s3:PutObject on the bucket, or sqs:SendMessage on the queue"
	case "PermanentRedirect", "AuthorizationHeaderMalformed":
		return code + "; check config.region"
	case "NoSuchBucket":
		return code + "; create it, or check config.bucket"
	case "QueueDoesNotExist":
		return code + "; create it, or check the url"
	case "RequestTimeTooSkewed":
		return code + "; correct this node's clock"
	}
	return code
}

// classifyAWSError classifies a failed request. Unless its events are the cause, the failure affects every batch.
func classifyAWSError(r domain.Response, code string, isAboutEvents bool, now time.Time) Outcome {
	o := classifyWithHint(r, now, describeAWSError(code))
	if o.Split = isAboutEvents || r.Status == statusTooLarge; o.Class == Rejected && !o.Split {
		o.Class = Unavailable
	}
	return o
}
