from mpirna.genomics.genes import Genes

GTF = """\
c\t.\tgene\t1\t90\t.\t+\t.\tgene_id "A"; gene "alpha"; gene_biotype "lncRNA";
c\t.\texon\t1\t20\t.\t+\t.\tother_gene_id "Z"; gene_id "A"; transcript_id "A1";
d\t.\texon\t5\t9\t.\t-\t.\tgene_id "=B, b"; gene_name "beta"; gene_type "rRNA";
c\t.\texon\t11\t30\t.\t+\t.\tgene_id "A"; transcript_id "A2";
c\t.\texon\t81\t90\t.\t+\t.\tgene_id A; transcript_id A2;
c\t.\tCDS\t1\t99\t.\t+\t.\tgene_id "C";
"""


def test_genes_are_described_from_their_exons_and_gene_lines(tmp_path):
    (tmp_path / "gtf").write_text(GTF)
    genes = Genes.read(tmp_path / "gtf", ["exon"], "gene_id")
    genes.add_spike_ins({"d": 50, "ERCC": 70})
    assert list(zip(genes.ids, genes.names, genes.contigs, genes.biotypes, genes.exon_lengths(), strict=True)) == [
        ("A", "alpha", "c", "lncRNA", 40),
        ("=B, b", "beta", "d", "rRNA", 5),
        ("ERCC", "ERCC", "ERCC", "spike_in", 70),
    ]
