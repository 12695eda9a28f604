# troth doctor and troth exec.
