package kafka

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/aws"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// SASL says how to authenticate to the brokers. The zero value does not.
type SASL struct {
	// Mechanism is PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM, in any letter case.
	Mechanism string
	// For OAUTHBEARER, User and Password are the client id and secret. AWS_MSK_IAM takes neither.
	User, Password string
	// The rest is for OAUTHBEARER. Extensions are sent to the brokers with the token.
	TokenURL   string
	Scopes     []string
	Extensions map[string]string
}

// newMechanism validates the settings, and returns nil if there are none.
func (s SASL) newMechanism() (sasl.Mechanism, error) {
	name := strings.ToUpper(s.Mechanism)
	switch {
	case name != "OAUTHBEARER" && (s.TokenURL != "" || len(s.Scopes)+len(s.Extensions) > 0):
		return nil, errors.New("a token URL, scopes and extensions need the SASL mechanism OAUTHBEARER")
	case name == "AWS_MSK_IAM" && s.User+s.Password != "":
		return nil, errors.New("AWS_MSK_IAM takes no SASL user or password; it finds credentials as the AWS command line does")
	case name == "AWS_MSK_IAM":
		return newIAMMechanism()
	case name+s.User+s.Password == "":
		return nil, nil
	case name == "" || s.User == "" || s.Password == "":
		return nil, errors.New("SASL needs a mechanism, a user and a password; give all three or none")
	case name == "PLAIN":
		return plain.Auth{User: s.User, Pass: s.Password}.AsMechanism(), nil
	case name == "SCRAM-SHA-256":
		return scram.Auth{User: s.User, Pass: s.Password}.AsSha256Mechanism(), nil
	case name == "SCRAM-SHA-512":
		return scram.Auth{User: s.User, Pass: s.Password}.AsSha512Mechanism(), nil
	case name == "OAUTHBEARER":
		return s.newOAuthMechanism()
	}
	return nil, fmt.Errorf("unknown SASL mechanism %q; use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM", s.Mechanism)
}

// newOAuthMechanism shares one token between all connections, until it expires.
func (s SASL) newOAuthMechanism() (sasl.Mechanism, error) {
	if u, err := url.Parse(s.TokenURL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("OAUTHBEARER needs a token URL that starts with https:// or http://")
	}
	config := clientcredentials.Config{ClientID: s.User, ClientSecret: s.Password, TokenURL: s.TokenURL, Scopes: s.Scopes}
	tokens := config.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: requestTimeout}))
	return oauth.Oauth(func(context.Context) (oauth.Auth, error) {
		token, err := tokens.Token()
		if err != nil {
			return oauth.Auth{}, fmt.Errorf("get an OAuth token for Kafka: %w", err)
		}
		return oauth.Auth{Token: token.AccessToken, Extensions: s.Extensions}, nil
	}), nil
}

// newIAMMechanism uses the AWS SDK's default credential chain, which renews temporary credentials.
func newIAMMechanism() (sasl.Mechanism, error) {
	config, err := awsconfig.LoadDefaultConfig(context.Background())
	if err != nil {
		return nil, fmt.Errorf("load the AWS configuration: %w", err)
	}
	return aws.ManagedStreamingIAM(func(ctx context.Context) (aws.Auth, error) {
		credentials, err := config.Credentials.Retrieve(ctx)
		if err != nil {
			return aws.Auth{}, fmt.Errorf("get AWS credentials for Kafka: %w", err)
		}
		return aws.Auth{AccessKey: credentials.AccessKeyID, SecretKey: credentials.SecretAccessKey, SessionToken: credentials.SessionToken}, nil
	}), nil
}
