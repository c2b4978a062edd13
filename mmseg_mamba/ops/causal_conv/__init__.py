"""The short causal convolution in front of both Mamba scans."""
