# A VM's configuration file, and the rules by which Proxmox's qemu-server holds a change back as pending.
package VmConfig;
use strict;
use warnings;

our $DRIVE = qr/^(?:scsi|virtio|sata|ide)\d+$/;
my %NEEDS_RESTART = map { $_ => 1 } qw(aio discard iothread queues product cache ssd vendor ro);
my %CHOICES = (
    aio => 'native|threads|io_uring',
    cache => 'none|writethrough|writeback|unsafe|directsync',
    discard => 'ignore|on',
    iothread => '0|1',
    ssd => '0|1',
    queues => '\d+',
);

sub load {
    my ($class, $folder, $id) = @_;
    my $self = bless { id => $id, path => "$folder/qemu-server/$id.conf", current => {}, pending => {} }, $class;
    open my $file, '<', $self->{path} or do {
        warn "Configuration file 'nodes/node1/qemu-server/$id.conf' does not exist\n";
        exit 2;
    };
    @$self{qw(comments rest)} = ('', '');
    my $section = 'current';
    while (<$file>) {
        $section = $1 eq 'PENDING' ? 'pending' : 'rest' if /^\[(.*)\]/;
        if ($section eq 'rest') { $self->{rest} .= $_ }
        elsif (/^#/) { $self->{comments} .= $_ }
        elsif (/^([\w-]+):\s*(.*?)\s*$/) { $self->{$section}{$1} = $2 }
    }
    $self->{deleted} = { map { $_ => 1 } split /,/, delete($self->{pending}{delete}) // '' };
    return $self;
}

sub save {
    my ($self) = @_;
    my %pending = %{ $self->{pending} };
    $pending{delete} = join ',', sort keys %{ $self->{deleted} } if %{ $self->{deleted} };
    open my $file, '>', "$self->{path}.tmp.$$" or die "$!\n";
    print $file $self->{comments}, lines($self->{current});
    print $file "\n[PENDING]\n", lines(\%pending) if %pending;
    print $file "\n$self->{rest}" if $self->{rest};
    close $file;
    rename "$self->{path}.tmp.$$", $self->{path};
}

sub lines { my ($values) = @_; return map { "$_: $values->{$_}\n" } sort keys %$values }

sub with_pending {
    my ($self) = @_;
    my %values = (%{ $self->{current} }, %{ $self->{pending} });
    delete @values{ keys %{ $self->{deleted} } };
    return \%values;
}

sub apply_pending {
    my ($self) = @_;
    @$self{qw(current pending deleted)} = ($self->with_pending, {}, {});
    $self->save;
}

sub parse_drive { return { map { /^(\w+)=(.*)/ ? ($1, $2) : (file => $_) } split /,/, $_[0] } }

# The value replaces the old one whole. A drive is checked, and stored with its options sorted.
sub set {
    my ($self, $key, $value, $running) = @_;
    my ($old, $held_back) = ($self->{current}{$key}, $running);
    if ($key =~ $DRIVE) {
        my @names = map { /^(\w+)=/ ? $1 : 'file' } split /,/, $value;
        my $new = parse_drive($value);
        my @wrong = grep { exists $new->{$_} && $new->{$_} !~ /^(?:$CHOICES{$_})$/ } keys %CHOICES;
        push @wrong, grep { exists $new->{$_} } $key =~ /^virtio/ ? qw(ssd queues) : $key =~ /^scsi/ ? () : qw(iothread queues);
        die "400 Parameter verification failed.\n$key: invalid format - format error\n"
            if @wrong || @names != keys %$new || !$new->{file};
        my $was = parse_drive($old // '');
        if ($old && $was->{file} ne $new->{file}) {
            $self->{current}{unused0} = $was->{file};
            $held_back = 0;
        }
        $held_back &&= grep { ($was->{$_} // '') ne ($new->{$_} // '') } keys %NEEDS_RESTART;
        $value = join ',', $new->{file}, map { "$_=$new->{$_}" } grep { $_ ne 'file' } sort keys %$new;
    }
    $held_back = 0 if $key =~ /^(?:hookscript|onboot|name)$/ || ($old // '') eq $value;
    $self->revert($key);
    $self->{ $held_back ? 'pending' : 'current' }{$key} = $value;
}

sub remove {
    my ($self, $key, $running) = @_;
    warn "cannot delete '$key' - not set in current configuration!\n"
        if !exists $self->{current}{$key} && !exists $self->{pending}{$key};
    $self->revert($key);
    if (!$running) { delete $self->{current}{$key} }
    elsif (exists $self->{current}{$key}) { $self->{deleted}{$key} = 1 }
}

sub revert { my ($self, $key) = @_; delete $self->{$_}{$key} for qw(pending deleted) }

1;
