import os

# The clouds' libraries would otherwise look for a metadata service, or use the developer's own identity.
for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_"))]:
    del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    NO_GCE_CHECK="true",
    CLOUDSDK_CONFIG=os.devnull,
    AZURE_TOKEN_CREDENTIALS="EnvironmentCredential",
)

# Tests run side by side, so numpy's own threads would only spin against each other.
os.environ["OMP_NUM_THREADS"] = "1"
