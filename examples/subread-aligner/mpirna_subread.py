"""Subread's aligner, as a plug-in for `mpirna count`."""

from mpirna.tools.aligner import Aligner


class Subread(Aligner):
    program = "subread-align"
    how_to_get = "Install it (Debian: apt install subread)"
    version_flag = "-v"

    def build_index(self, genome, gtf, read_length, out, cores):
        folder = self.work_folder(index=out, fasta=genome.fasta)
        # Subread refuses long lines.
        self.run(["sh", "-c", "fold -w 900 fasta > wrapped.fa"], folder)
        self.run([self.path.with_name("subread-buildindex"), "-o", "index/genome", "wrapped.fa"], folder)

    def command(self, reads, output):
        inputs = ["-r", reads[0], "-R", reads[1]] if len(reads) == 2 else ["-r", reads[0]]
        return [self.path, "-t", "0", "-i", "index/genome", *inputs, "--SAMoutput", "-o", output, *self.arguments]
